-- One row per bin of probability, 0.05 wide, that holds labelled rows of one class.
select
    bin / 20 as bin_low,
    (bin + 1) / 20 as bin_high,
    sum(n)::bigint as count,
    count / sum(sum(n)) over () as share,
    sum(n * happened::int)::bigint as positives,
    sum(predicted) / count as predicted_mean,
    sum(raw) / count as raw_mean,
    positives / count as actual_rate,
    actual_rate - predicted_mean as gap
from truerate_cells
where happened is not null
group by bin
order by bin
