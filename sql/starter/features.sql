-- One row per thing to score on $score_date: its id, any segments, and the model's features.
-- Without $score_date or a score_date column, every run scores the rows as they are then.
select *
from my_data
-- where snapshot_date = $score_date
