-- One row per segment value and assigned class on the date $date. A NULL class is uncertain.
-- The rows whose segment is NULL are for all rows together.
with as_text as (
    -- score_date has one value, so it stands in for the segment of all rows.
    select
        predicted_class,
        columns(
            lambda name: name = 'score_date' or list_contains($segments::json::varchar[], name)
        )::varchar
    from scores
    where score_date = $date::date
),

counts as (
    select
        nullif(truerate_name, 'score_date') as segment,
        if(truerate_name = 'score_date', null, truerate_value) as segment_value,
        predicted_class,
        count(*) as n_rows
    from as_text
    unpivot include nulls (truerate_value for truerate_name in (columns(* exclude (predicted_class))))
    group by all
)

select
    $date::date as score_date,
    segment,
    segment_value,
    predicted_class,
    n_rows,
    n_rows / sum(n_rows) over (partition by segment, segment_value) as share
from counts
order by segment nulls first, segment_value, predicted_class
