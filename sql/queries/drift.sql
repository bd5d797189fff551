-- One row per feature from $start to $end, those that moved the score most first.
-- The effect is on the class $class or, if that is empty, on the class that it moved most.
-- Histograms are pooled before they are compared: one date has one weekday, and a week has all.
with nights as (
    -- feature_drift says which attempt's scores stand.
    select
        feature_drift.score_date,
        feature_drift.feature,
        feature_drift.null_share,
        feature_drift.unseen_share,
        feature_histograms.* exclude (score_date, feature, run_id)
    from feature_drift
    inner join feature_histograms using (score_date, run_id, feature)
    where feature_drift.score_date between $start::date and $end::date
),

totals as (
    select
        feature,
        arg_max(effect_unit, score_date) as effect_unit,
        weighted_avg(null_share, n_rows) as null_share,
        weighted_avg(unseen_share, n_rows) as unseen_share,
        weighted_avg(reference_mean, n_rows) as usual_mean,
        weighted_avg(mean, n_rows * (1 - null_share)) as mean,
        sum(n_rows)::bigint as n_rows
    from nights
    group by feature
),

-- Each reference has bins of its own, so each is pooled by itself.
bins as (
    select
        feature,
        edges,
        reference_counts,
        generate_subscripts(counts::bigint[], 1) as bin,
        unnest(counts::bigint[]) as n_now,
        unnest(reference_counts::bigint[]) as n_then
    from nights
    where reference_counts is not null
),

pooled_bins as (
    select
        feature,
        edges,
        reference_counts,
        sum(n_now) as n_now,
        any_value(n_then) as n_then
    from bins
    group by feature, edges, reference_counts, bin
),

shares as (
    select
        feature,
        sum(n_now) over reference as n_rows,
        sum(n_now) over (partition by feature) as n_rows_of_all,
        greatest(n_now / sum(n_now) over reference, 1e-4) as share_now,
        greatest(n_then / sum(n_then) over reference, 1e-4) as share_then
    from pooled_bins
    window reference as (partition by feature, edges, reference_counts)
),

-- The mean of the references' PSIs, weighted by their rows.
stability as (
    select
        feature,
        sum(n_rows / n_rows_of_all * (share_now - share_then) * ln(share_now / share_then)) as psi
    from shares
    group by feature
),

-- An effect is linear in the shares, so the pooled one is the mean of the nights'.
nightly_effects as (
    select
        nights.feature,
        nights.n_rows,
        unnest(map_entries(nights.effects::json::map(varchar, double))) as entry
    from nights
    inner join totals using (feature, effect_unit)
),

class_effects as (
    select
        feature,
        entry.key as class,
        round(weighted_avg(entry.value, n_rows), 5) as effect
    from nightly_effects
    where $class in ('', entry.key)
    group by feature, class
),

largest_effects as (
    select *
    from class_effects
    qualify row_number() over (partition by feature order by abs(effect) desc, class) = 1
)

select
    totals.feature,
    largest_effects.effect,
    totals.effect_unit,
    largest_effects.class,
    stability.psi,
    totals.null_share,
    totals.unseen_share,
    totals.usual_mean,
    totals.mean,
    totals.n_rows
from totals
left join largest_effects using (feature)
left join stability using (feature)
order by abs(largest_effects.effect) desc nulls last, stability.psi desc nulls last, totals.feature
