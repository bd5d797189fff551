-- One row per date and class. Where there are outcomes, `predicted` is of the rows that have them.
select
    score_date,
    class,
    status,
    model_version,
    model_id,
    n_scored,
    n_labelled,
    if(gap is null, predicted_mean, predicted_mean_labelled) as predicted,
    actual_rate as actual,
    frozen_mean as first_calibrator,
    auc
from monitoring
where segment is null
order by score_date
