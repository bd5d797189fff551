-- One row per flight of the score date: was it 30 minutes late, cancelled or diverted?
select
    flight_id,
    coalesce(minutes_late >= 30, true) as label
from flights
where flight_date = $score_date
