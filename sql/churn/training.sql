-- One row per simulated customer, every four weeks. It has no label: that comes from the events.
with snapshots as (
    -- The last of them has had its 60 days when the job goes live, in January 2025.
    select range::date as score_date
    from range(date '2023-07-01', date '2024-11-01', interval 28 days)
)

select
    snapshots.score_date,
    customers.customer_id,
    customers.plan,
    customers.channel,
    customers.weekly_hours,
    customers.support_tickets,
    snapshots.score_date - customers.joined as tenure_days
from snapshots
inner join customers
    on customers.joined <= snapshots.score_date
    and (customers.cancelled is null or customers.cancelled > snapshots.score_date)
