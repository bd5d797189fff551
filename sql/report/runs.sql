-- One row per attempt, newest first.
select
    started_at,
    command,
    score_date,
    outcome,
    n_rows,
    model_version,
    coalesce(error, warnings) as note
from runs
order by started_at desc
limit 10
