-- One row per class for each of the versions $a and $b, over the labelled dates that it scored.
-- Those are different dates, so the world differs too. `truerate compare` uses the same rows.
select
    model_version,
    class,
    min(score_date) as first_date,
    max(score_date) as last_date,
    sum(n_labelled)::bigint as n_rows,
    sum(n_labelled * gap) / n_rows as mean_gap,
    sum(n_labelled * log_loss) / n_rows as mean_log_loss,
    sum(n_labelled * brier) / n_rows as mean_brier,
    avg(auc) as mean_auc
from monitoring
where segment is null
    and gap is not null
    and split_part(model_version, '-', 1) in (split_part($a, '-', 1), split_part($b, '-', 1))
group by model_version, class
order by first_date, class
