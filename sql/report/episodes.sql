-- One row per episode: the event that opened it and, if there is one, the event that cleared it.
with events as (
    select distinct on (alert_id) *
    from truerate_events
)

select
    model_id,
    class,
    segment,
    segment_value,
    direction,
    window_start,
    score_date as opened_on,
    predicted_mean,
    actual_rate,
    message,
    lead(score_date) over series as cleared_on,
    lead(window_start) over series as clearing_window_start
from events
window series as (partition by model_id, class, segment, segment_value order by sequence)
qualify event = 'opened'
order by class, segment, segment_value, sequence
