-- One row for all rows, and one per segment value: the top decile's actual rate over the whole's.
-- Tied rows that straddle the boundary are shared out in proportion, as in monitoring/deciles.sql.
with ties as (
    select
        grouping(segment_value) = 1 as is_total,
        segment_value,
        step,
        sum(n) as n_tied,
        sum(n * happened::int) as positives
    from truerate_cells
    group by grouping sets ((step), (segment_value, step))
),

ranked as (
    select
        *,
        ceil(sum(n_tied) over whole / 10) as n_top,
        sum(n_tied) over (whole order by step desc rows unbounded preceding) - n_tied as above,
        least(greatest(n_top - above, 0), n_tied) as n_in_top
    from ties
    window whole as (partition by is_total, segment_value)
)

select
    is_total,
    segment_value,
    (sum(positives * n_in_top / n_tied) / sum(n_in_top))
        / nullif(sum(positives) / sum(n_tied), 0) as lift
from ranked
group by is_total, segment_value
