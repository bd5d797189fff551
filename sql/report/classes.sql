-- One row per class, over the dates at hand whose outcomes are in.
select
    class,
    sum(n_labelled)::bigint as n_rows,
    weighted_avg(predicted_mean_labelled, n_labelled) as predicted,
    weighted_avg(actual_rate, n_labelled) as actual,
    actual - predicted as gap,
    weighted_avg(log_loss, n_labelled) as log_loss,
    weighted_avg(auc, n_labelled) as auc
from monitoring
where segment is null
    and gap is not null
group by class
