-- One row per segment value and class from $start to $end, surest gap first: the first twenty, and
-- every other that has an alert open.
with labelled as (
    select *
    from monitoring
    where segment is not null
        and gap is not null
        and score_date between $start::date and $end::date
        and $class in ('', class)
),

pooled as (
    select
        segment,
        segment_value,
        class,
        sum(n_labelled)::bigint as n_rows,
        weighted_avg(predicted_mean_labelled, n_labelled) as predicted,
        weighted_avg(actual_rate, n_labelled) as actual,
        arg_max(status, score_date) in ('overestimates', 'underestimates') as has_open_alert
    from labelled
    group by segment, segment_value, class
),

-- The likelihood ratio, as standard errors: z^2 = 2 n KL(actual, predicted), for independent rows.
-- So a point counts for more at a rate of 3% than at 50%, and one outcome in two rows for little.
judged as (
    select
        *,
        least(greatest(predicted, 1e-9), 1 - 1e-9) as p,
        least(greatest(actual, 1e-9), 1 - 1e-9) as a,
        a * ln(a / p) + (1 - a) * ln((1 - a) / (1 - p)) as divergence,
        sign(actual - predicted) * sqrt(2 * n_rows * greatest(divergence, 0)) as z
    from pooled
)

select
    segment,
    segment_value,
    class,
    n_rows,
    predicted,
    actual,
    actual - predicted as gap,
    z,
    has_open_alert
from judged
qualify has_open_alert
    or row_number() over (order by abs(z) desc, segment, segment_value, class) <= 20
order by abs(z) desc, segment, segment_value, class
