-- One row per date on which the column $column had the value $id.
select *
from scores
where columns(lambda name: name = $column)::varchar = $id
order by score_date
