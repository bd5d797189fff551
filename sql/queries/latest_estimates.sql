-- One row per date that is still pending: its latest estimate, for the scores that stand.
select estimates.*
from estimates
semi join (from monitoring where segment is null and status = 'pending') using (score_date, run_id)
qualify as_of = max(as_of) over (partition by score_date)
order by score_date
