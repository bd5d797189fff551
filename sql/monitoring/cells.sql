-- One row per narrow band of probability and outcome: sums for one class. Those of all rows come
-- first, and then those of each segment value, each from the highest probability down.
-- This is the only pass over a date's rows. Every figure is derived from these cells.
with clipped as (
    select
        *,
        least(greatest(probability, 1e-15), 1 - 1e-15) as safe_probability
    from outcomes
),

cells as (
    select
        segment_value,
        least(floor(probability * 20), 19)::tinyint as bin,
        floor(ln(safe_probability / (1 - safe_probability)) * $steps_per_log_odds) as step,
        happened is not null as is_labelled,
        happened is true as is_positive,
        count(*)::double as n,
        count_if(is_compared)::double as n_compared,
        count_if(matched)::double as n_matched,
        sum(probability) as predicted,
        sum(probability * probability) as predicted_squared,
        sum(raw_probability) as raw,
        -sum(ln(if(happened, safe_probability, 1 - safe_probability))) as loss
    from clipped
    group by all
)

select
    true as is_total,
    null::varchar as segment_value,
    bin,
    step,
    is_labelled,
    is_positive,
    sum(columns(* exclude (segment_value, bin, step, is_labelled, is_positive)))
from cells
group by all
union all
select false, * from cells where $by_segment
order by is_total desc, segment_value, step desc, bin, is_labelled, is_positive
