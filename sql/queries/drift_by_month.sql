-- One row per month and class: uncalibrated, predicted and actual rates, where outcomes are in.
select
    strftime(score_date, '%Y-%m') as month,
    class,
    sum(n_labelled)::bigint as n_rows,
    sum(n_labelled * raw_mean) / n_rows as uncalibrated,
    sum(n_labelled * predicted_mean_labelled) / n_rows as predicted,
    sum(n_labelled * actual_rate) / n_rows as actual,
    actual - predicted as gap
from monitoring
where segment is null
    and gap is not null
group by month, class
order by month, class
