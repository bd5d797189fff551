-- One row per flight of April, the last month before the job goes live.
select
    flights.* exclude (minutes_late),
    weather.* exclude (origin, flight_date, hour),
    coalesce(flights.minutes_late >= 30, true) as label
from flights
left join weather using (origin, flight_date, hour)
where flights.flight_date between '2013-04-01' and '2013-04-30'
