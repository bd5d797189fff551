-- One row per open episode of a model: the event that opened it. The widest gaps come first.
with latest as (
    select *
    from truerate_events
    where model_id = $model_id
    qualify row_number() over (partition by class, segment, segment_value order by sequence desc) = 1
)

select
    score_date,
    alert_id,
    class,
    segment,
    message
from latest
where event = 'opened'
order by abs(actual_rate - predicted_mean) desc, alert_id
