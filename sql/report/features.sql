-- One row per feature, for those furthest from the reference over the last 7 days.
select
    feature,
    avg(psi) as mean_psi,
    avg(null_share) as null_share,
    avg(unseen_share) as unseen_share
from feature_drift
where score_date > (select max(score_date) from feature_drift) - 7
group by feature
order by mean_psi desc nulls last, feature
limit 12
