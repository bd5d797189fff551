-- One row per simulated customer who is subscribed on the date.
select
    customer_id,
    plan,
    channel,
    weekly_hours,
    support_tickets,
    $score_date - joined as tenure_days
from customers
where joined <= $score_date
    and (cancelled is null or cancelled > $score_date)
