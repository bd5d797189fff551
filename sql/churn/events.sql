-- One row per simulated cancellation. Those after the night's as_of are never read.
select
    customer_id,
    cancelled as event_date
from customers
where cancelled is not null
