-- One row per segment value and class over the last 28 labelled days, surest gap first.
with labelled as (
    select *
    from monitoring
    where segment is not null
        and gap is not null
)

select
    segment,
    segment_value,
    class,
    sum(n_labelled)::bigint as n_rows,
    sum(n_labelled * predicted_mean_labelled) / n_rows as predicted,
    sum(n_labelled * actual_rate) / n_rows as actual,
    actual - predicted as gap
from labelled
where score_date > (select max(score_date) from labelled) - 28
group by segment, segment_value, class
order by abs(actual - predicted) * sqrt(n_rows) desc, segment, segment_value, class
limit 20
