-- One row per class, over the last 28 labelled days.
with labelled as (
    select *
    from monitoring
    where segment is null
        and gap is not null
)

select
    class,
    sum(n_labelled)::bigint as n_rows,
    sum(n_labelled * predicted_mean_labelled) / n_rows as predicted,
    sum(n_labelled * frozen_mean) / n_rows as frozen_model,
    sum(n_labelled * actual_rate) / n_rows as actual,
    actual - predicted as gap,
    sum(n_labelled * log_loss) / n_rows as log_loss,
    avg(auc) as auc,
    arg_max(status, score_date) as status
from labelled
where score_date > (select max(score_date) from labelled) - 28
group by class
order by class
