-- One row per flight that is due to leave New York on the score date.
-- The weather observed an hour before stands in for the forecast that a real job would have.
select
    flights.* exclude (minutes_late),
    weather.* exclude (origin, flight_date, hour)
from flights
left join weather using (origin, flight_date, hour)
where flights.flight_date = $score_date
