-- One row per date on which the column $column had the value $id.
select *
from scores
where columns(name -> name = $column)::varchar = $id
order by score_date
