-- The $n rows of the date $date with the highest value in the column $by. Ties go by the ids.
select *
from scores
where score_date = $date::date
order by
    columns(lambda name: name = $by) desc,
    row(*columns(lambda name: list_contains($ids::json::varchar[], name)))
limit $n::bigint
