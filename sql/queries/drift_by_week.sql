-- One row per week and class: predicted against actual, over dates whose outcomes are in.
select
    date_trunc('week', score_date)::date as week,
    class,
    sum(n_labelled)::bigint as n_rows,
    sum(n_labelled * predicted_mean_labelled) / n_rows as predicted,
    sum(n_labelled * actual_rate) / n_rows as actual,
    actual - predicted as gap
from monitoring
where segment is null
    and gap is not null
group by week, class
order by week, class
