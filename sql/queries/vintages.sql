-- One row per month of scoring and age in days: the share of rows that have had an event, against
-- the share that the model expected. Both cover the month's dates that were counted up to that age.
select
    strftime(score_date, '%Y-%m') as month,
    age_days,
    count(*) as n_dates,
    sum(n_rows)::bigint as n_rows,
    weighted_avg(rate_so_far, n_rows) as rate_so_far,
    weighted_avg(expected_so_far, n_rows) as expected_so_far
from run_off
group by month, age_days
order by month, age_days
