-- One row per class and bin of calibrated probability, over the last 28 labelled days.
select
    class,
    sum(count)::bigint as n_rows,
    sum(count * raw_mean) / n_rows as uncalibrated,
    sum(count * predicted_mean) / n_rows as predicted,
    sum(positives) / n_rows as actual
from reliability
where score_date > (select max(score_date) from reliability) - 28
group by class, bin_low
order by class, bin_low
