-- What happened to the rows that were scored on $score_date: their id, and `label`.
select
    id,
    label
from my_data
-- where snapshot_date = $score_date
