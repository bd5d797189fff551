-- The $n rows of the date $date with the highest value in the column $by.
select *
from scores
where score_date = $date::date
order by columns(lambda name: name = $by) desc
limit $n::bigint
