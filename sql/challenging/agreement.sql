-- One row: how two versions' probabilities of one class differ, and how far their top deciles agree.
-- A decile is taken within each date. Rows that tie at its boundary are each partly in it.
with stepped as not materialized (
    select
        *,
        floor(ln(greatest(published, 1e-15) / greatest(1 - published, 1e-15)) * $steps_per_log_odds)
            as published_step,
        floor(ln(greatest(challenger, 1e-15) / greatest(1 - challenger, 1e-15)) * $steps_per_log_odds)
            as challenger_step
    from truerate_pairs
),

ties as (
    select score_date, true as is_published, published_step as step, count(*) as n_tied
    from stepped
    group by all
    union all
    select score_date, false as is_published, challenger_step as step, count(*) as n_tied
    from stepped
    group by all
),

ranked as (
    select
        *,
        ceil(sum(n_tied) over whole / 10) as n_top,
        sum(n_tied) over (whole order by step desc rows unbounded preceding) - n_tied as above
    from ties
    window whole as (partition by score_date, is_published)
),

boundaries as (
    select
        score_date,
        any_value(step) filter (is_published) as published_boundary,
        any_value(step) filter (not is_published) as challenger_boundary,
        any_value((n_top - above) / n_tied) filter (is_published) as published_part,
        any_value((n_top - above) / n_tied) filter (not is_published) as challenger_part
    from ranked
    where above < n_top and n_top <= above + n_tied
    group by score_date
),

memberships as (
    select
        published,
        challenger,
        if(published_step = published_boundary, published_part,
            (published_step > published_boundary)::int) as in_published,
        if(challenger_step = challenger_boundary, challenger_part,
            (challenger_step > challenger_boundary)::int) as in_challenger
    from stepped
    inner join boundaries using (score_date)
)

select
    avg(published) as published_mean,
    avg(challenger) as challenger_mean,
    avg(abs(challenger - published)) as mean_absolute_difference,
    nullif(corr(published, challenger), 'nan'::double) as correlation,
    sum(least(in_published, in_challenger)) / sum(in_published) as top_decile_overlap
from memberships
