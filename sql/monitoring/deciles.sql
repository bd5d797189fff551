-- One row per tenth of one class's labelled rows, by probability. Decile 1 is the highest.
-- Tied rows that straddle a boundary are shared out in proportion, which is the mean over every way
-- of breaking the tie. With under ten rows some deciles are empty, and have no means.
with ties as (
    select
        step,
        sum(n)::bigint as n_tied,
        sum(predicted) / n_tied as predicted_mean,
        sum(predicted - predicted_squared) / n_tied as predicted_variance,
        sum(n * happened::int) / n_tied as actual_rate
    from truerate_cells
    where happened is not null
    group by step
),

ranked as (
    -- Rows are counted from the highest. A tie, or a decile, holds those after `above`, to `through`.
    select
        *,
        (sum(n_tied) over (order by step desc rows unbounded preceding))::bigint as through,
        through - n_tied as above
    from ties
),

bounds as (
    select
        decile,
        ((decile - 1) * n_rows + 9) // 10 as above,
        (decile * n_rows + 9) // 10 as through
    from range(1, 11) as deciles (decile)
    cross join (select coalesce(sum(n_tied), 0)::bigint as n_rows from ties)
),

shares as (
    select
        bounds.decile,
        least(bounds.through, ranked.through) - greatest(bounds.above, ranked.above) as n,
        ranked.predicted_mean,
        ranked.predicted_variance,
        ranked.actual_rate
    from ranked
    cross join bounds
    where n > 0
)

select
    bounds.decile,
    coalesce(sum(shares.n), 0)::bigint as n_labelled,
    sum(shares.n * shares.predicted_mean) / n_labelled as predicted_mean,
    sum(shares.n * shares.predicted_variance) / n_labelled as predicted_variance,
    sum(shares.n * shares.actual_rate) / n_labelled as actual_rate
from bounds
left join shares using (decile)
group by bounds.decile
order by bounds.decile
