"""When a job is due: a CronJob's schedule, or else every day."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from truerate.errors import SettingsError


@dataclass(frozen=True)
class Schedule:
    """
    >>> Schedule("30 3 * * MON").days(date(2024, 3, 1), date(2024, 3, 11))
    [datetime.date(2024, 3, 4), datetime.date(2024, 3, 11)]
    """

    cron: str | None
    timezone: str = "UTC"

    def days(self, first: date, last: date) -> list[date]:
        """Return the dates on which it is due at least once, both ends included."""
        if not self.cron:
            return [first + timedelta(n) for n in range((last - first).days + 1)]
        days, day = [], first - timedelta(1)
        while (day := self._next(datetime.combine(day, time(23, 59))).date()) <= last:
            days.append(day)
        return days

    def next_due(self, now: datetime) -> datetime:
        """Return its first time after `now`. Without a cron line, that is a day later."""
        if not self.cron:
            return now + timedelta(1)
        zone = ZoneInfo(self.timezone)
        return self._next(now.astimezone(zone).replace(tzinfo=None)).replace(tzinfo=zone)

    def _next(self, after: datetime) -> datetime:
        """Both are the times on a wall clock, with no zone, as a cron line's are."""
        from croniter import croniter

        due: datetime = croniter(self.cron, after).get_next(datetime)
        return due


def require_in_order(start: date | None, end: date | None) -> None:
    if start and end and start > end:
        raise SettingsError(f"The period starts on {start}, after its end on {end}. Swap them.")


def check_cron(cron: str) -> str:
    """Raise ValueError unless this is a line that a CronJob takes, and that is ever due."""
    try:
        if cron.startswith("@") or len(cron.split()) == 5:
            Schedule(cron).next_due(datetime.now().astimezone())
            return cron
    except ValueError:
        pass
    raise ValueError(
        'give the five fields of a cron line that can be due, such as "30 3 * * 1" for Mondays'
    )
