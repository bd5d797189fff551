-- One row per class and decile, over the dates from $start to $end whose outcomes are in.
-- Each date is cut into deciles by itself. Dates that the version was fitted on are left out.
with judged as (
    select
        score_date,
        class,
        run_id
    from monitoring
    where segment is null
        and gap is not null
        and status != 'in_sample'
        and score_date between $start::date and $end::date
        and $class in ('', class)
),

pooled as (
    select
        class,
        decile,
        min(score_date) as first_date,
        max(score_date) as last_date,
        sum(n_labelled)::bigint as n_rows,
        coalesce(sum(n_labelled * predicted_mean), 0) as n_expected,
        coalesce(sum(n_labelled * actual_rate), 0) as n_outcomes
    from deciles
    semi join judged using (score_date, class, run_id)
    group by class, decile
)

select
    class,
    decile,
    n_rows,
    n_expected / nullif(n_rows, 0) as predicted_mean,
    n_outcomes / nullif(n_rows, 0) as actual_rate,
    actual_rate / nullif(sum(n_outcomes) over all_deciles / sum(n_rows) over all_deciles, 0) as lift,
    sum(n_outcomes) over so_far / nullif(sum(n_outcomes) over all_deciles, 0) as cumulative_share,
    first_date,
    last_date
from pooled
window
    all_deciles as (partition by class),
    so_far as (partition by class order by decile)
order by class, decile
