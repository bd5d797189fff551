-- Past rows whose outcome is known: the features, and `label`.
-- Every other column becomes a feature, except the id and dates. Leave out what comes after the event.
select *
from my_data
