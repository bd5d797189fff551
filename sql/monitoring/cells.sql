-- One row per segment value, narrow band of probability and outcome: sums for one class.
-- This is the only pass over a date's rows. Every figure is derived from these cells.
with clipped as (
    select
        *,
        least(greatest(probability, 1e-15), 1 - 1e-15) as safe_probability
    from truerate_outcomes
)

select
    segment_value,
    least(floor(probability * 20), 19)::tinyint as bin,
    floor(ln(safe_probability / (1 - safe_probability)) * $steps_per_log_odds) as step,
    happened,  -- null without a label
    count(*) as n,
    count_if(is_compared) as n_compared,
    count_if(matched) as n_matched,
    sum(probability) as predicted,
    sum(probability * probability) as predicted_squared,
    sum(raw_probability) as raw,
    -sum(ln(case when happened then safe_probability else 1 - safe_probability end)) as loss
from clipped
group by all
