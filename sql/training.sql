-- One row per flight of January to March, with the same features and its outcome.
select
    flights.* exclude (minutes_late),
    weather.* exclude (origin, flight_date, hour),
    coalesce(flights.minutes_late >= 30, true) as label
from flights
left join weather using (origin, flight_date, hour)
where flights.flight_date < '2013-04-01'
