-- One row for all rows, and then one per segment value: predicted against actual for one class.
with groups as (
    select false as is_total, * from truerate_cells
    union all
    select true as is_total, * replace (null as segment_value) from truerate_cells
),

totals as (
    select
        is_total,
        segment_value,
        sum(n)::bigint as n_scored,
        sum(n_compared)::bigint as n_compared,
        sum(n_matched)::bigint as n_matched,
        coalesce(sum(n) filter (happened is not null), 0)::bigint as n_labelled,
        sum(predicted) / n_scored as predicted_mean,
        sum(raw) / n_scored as raw_mean,
        sum(predicted) filter (happened is not null) / n_labelled as predicted_mean_labelled,
        sum(n * happened::int) / n_labelled as actual_rate,
        sum(predicted - predicted_squared) filter (happened is not null)
            / n_labelled as predicted_variance,
        sum(predicted_squared + (n - 2 * predicted) * happened::int) / n_labelled as brier,
        sum(loss) filter (happened is not null) / n_labelled as log_loss
    from groups
    group by is_total, segment_value
),

bins as (
    select
        is_total,
        segment_value,
        abs(sum(n * happened::int - predicted)) as error
    from groups
    where happened is not null
    group by is_total, segment_value, bin
),

calibration as (
    select
        is_total,
        segment_value,
        sum(error) as error
    from bins
    group by all
),

steps as (
    select
        is_total,
        segment_value,
        step,
        sum(n * happened::int)::double as positives,
        sum(n * (not happened)::int)::double as negatives
    from groups
    where happened is not null
    group by all
),

roc as (
    select
        is_total,
        segment_value,
        positives / nullif(sum(positives) over whole, 0) as rise,
        negatives / nullif(sum(negatives) over whole, 0) as run,
        sum(positives) over so_far / nullif(sum(positives) over whole, 0) as true_rate,
        sum(negatives) over so_far / nullif(sum(negatives) over whole, 0) as false_rate
    from steps
    window
        whole as (partition by is_total, segment_value),
        so_far as (whole order by step desc rows unbounded preceding)
),

ranking as (
    select
        is_total,
        segment_value,
        sum(run * (true_rate - rise / 2)) as auc,
        max(true_rate - false_rate) as ks
    from roc
    group by all
),

wilson as (
    -- The 95% interval of the actual rate, from sampling noise alone.
    select
        *,
        1.96 ^ 2 / n_labelled as pull,
        (actual_rate + pull / 2) / (1 + pull) as centre,
        sqrt(pull * actual_rate * (1 - actual_rate) + pull ^ 2 / 4) / (1 + pull) as reach
    from totals
)

select
    wilson.* exclude (pull, centre, reach),
    actual_rate - predicted_mean_labelled as gap,
    centre - reach - predicted_mean_labelled as gap_low,
    centre + reach - predicted_mean_labelled as gap_high,
    calibration.error / n_labelled as ece,
    ranking.auc,
    ranking.ks
from wilson
left join calibration
    on wilson.is_total = calibration.is_total
    and wilson.segment_value is not distinct from calibration.segment_value
left join ranking
    on wilson.is_total = ranking.is_total
    and wilson.segment_value is not distinct from ranking.segment_value
order by wilson.is_total desc, wilson.segment_value
