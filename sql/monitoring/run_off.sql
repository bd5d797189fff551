-- One row per day on which some of a date's rows had their first event.
with first_events as (
    select
        hash($ids) as id_hash,
        min(event_date) as event_date
    from truerate_events
    group by $ids
)

select
    event_date,
    count(*) as n_events,
    (min(id_hash) >> 1)::bigint as tag
from first_events
group by event_date
