"""A feed's events counted by day, and whether it has stopped or has lost some days.

A day without events looks the same whether nothing happened or nothing was delivered. So a quiet
stretch counts as missing only if it is longer than the feed's usual pauses, and the feed's usual
daily count would have put many events in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

MANY_EXPECTED = 20  # outcomes; the chance of seeing none is e^-20, so that is a dead feed
MONTH = 31  # days; also the pause that is assumed of a feed with events on only one date
UNEVEN_MONTHS = 1.15  # from one month's last working day to the next is 28 to 33 days
LONG_WEEKEND = 3  # days
HOLE_SHARE = 0.1  # of a window; or one closed week would leave a year of long windows unlabelled


class EventDay(NamedTuple):
    day: date
    n_events: int
    id_hashes: int  # their sum, which is the same in any order


@dataclass(frozen=True)
class EventDays:
    days: Sequence[EventDay] = ()  # those with events, in order

    @property
    def first(self) -> date:
        return self.days[0].day if self.days else date.max

    @property
    def last(self) -> date:
        return self.days[-1].day if self.days else date.min

    def within(self, after: date, through: date) -> EventDays:
        return EventDays([each for each in self.days if after < each.day <= through])

    @property
    def digest(self) -> str:
        return sha256(str(list(map(tuple, self.days))).encode()).hexdigest()[:16]

    @cached_property
    def usual_pause(self) -> int:
        """The most days in a row without events, leaving out one such pause that never recurred."""
        pauses = sorted((b.day - a.day).days - 1 for a, b in pairwise(self.days))
        if not pauses:
            return MONTH
        had_time_to_recur = (self.last - self.first).days > 4 * (pauses[-1] + 1)
        return pauses[-2] if had_time_to_recur else pauses[-1]

    def is_late(self, through: date) -> bool:
        """Tell whether events should have come since the last one. A holiday can do that too."""
        quiet = (through - self.last).days
        if quiet <= UNEVEN_MONTHS * self.usual_pause:
            return False
        span = min(MONTH + 2 * self.usual_pause, (self.last - self.first).days + 1)
        recent = sum(each.n_events for each in self.days if (self.last - each.day).days < span)
        return quiet * recent / span >= MANY_EXPECTED

    def has_stopped(self, through: date) -> bool:
        """Tell whether they are later than any holiday explains."""
        return self.is_late(through) and self._is_clearly_long((through - self.last).days)

    def is_cut(self, after: date, through: date) -> bool:
        """Tell whether the events begin well into a window, at full flow: older ones were deleted.

        A new feed that builds up from a trickle does not. The first date may be cut part-way
        through, so the flow is the greater of the first two.
        """
        if not self.days:
            return False
        flow = max(each.n_events for each in self.days[:2])
        return self._is_hole(after, self.first, flow, after, through)

    def has_hole(self, after: date, through: date) -> bool:
        """Tell whether the feed stopped and came back without the events of some of a window."""
        return any(
            self._is_hole(one.day, other.day, min(one.n_events, other.n_events), after, through)
            for one, other in pairwise(self.days)
        )

    def _is_hole(self, stop: date, restart: date, flow: int, after: date, through: date) -> bool:
        """Judge the days between `stop` and `restart`. `flow` is the count of a day with events."""
        n_days_lost = (min(restart - timedelta(1), through) - max(stop, after)).days
        return (
            self._is_clearly_long((restart - stop).days - 1)
            and n_days_lost > HOLE_SHARE * (through - after).days
            and n_days_lost * flow / (self.usual_pause + 1) >= MANY_EXPECTED
        )

    def _is_clearly_long(self, quiet: int) -> bool:
        return quiet > UNEVEN_MONTHS * self.usual_pause + LONG_WEEKEND
