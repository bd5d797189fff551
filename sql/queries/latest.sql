-- One row per id of the date $date, ranked by the column $by. Rank 1 and decile 1 are the highest.
-- Ties go by the ids, as in `top`.
with keyed as (
    select
        columns(lambda name: name = $by) as truerate_value,
        row(*columns(lambda name: list_contains($ids::json::varchar[], name))) as truerate_ids,
        *
    from scores
    where score_date = $date::date
)

select
    row_number() over ranking as rank,
    ntile(10) over ranking as decile,
    * exclude (truerate_value, truerate_ids)
from keyed
window ranking as (order by truerate_value desc, truerate_ids)
order by 1
