-- One row per class and bin of calibrated probability, over the dates at hand.
select
    class,
    sum(count)::bigint as n_rows,
    weighted_avg(predicted_mean, count) as predicted_mean,
    sum(positives) / n_rows as actual_rate
from reliability
where $class in ('', class)
group by class, bin_low
order by class, bin_low
