"""The sentences of an outlook, other than its warning."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from truerate.monitoring.early.estimates import Nowcast
from truerate.monitoring.early.visiting import Counts
from truerate.settings import Settings

EMPTY_FOR_DAYS = 7  # after the first open date, before a feed without any event counts as dead


def feed_fault(counts: Counts, unmatched: list[date], *, oldest_age: int) -> str | None:
    """Say why outcomes are missing. It would be a horizon before they were overdue."""
    if unmatched:
        return (
            f"No id that was scored on {unmatched[0]} has an event, though events has many since "
            "and the model expected many. See that both have the same ids."
        )
    if counts.is_silent and counts.last_event != date.min:
        return (
            f"The events have stopped: the last is of {counts.last_event}. See that their table is "
            "filled. If they always come this late, raise event_lag_days."
        )
    if counts.is_silent and oldest_age >= EMPTY_FOR_DAYS:
        return "There are no recent events at all. See that their table is filled."
    return None


def lateness(counts: Counts, lag_needed: int | None, settings: Settings) -> list[str]:
    allowed = f"later than event_lag_days = {settings.event_lag_days} allows"
    if lag_needed:
        return [
            f"Some events have arrived {allowed}, so the latest days look too low. Set it to "
            f"{lag_needed}."
        ]
    if counts.last_event == date.min:
        return ["There are no recent events at all, so nothing is estimated."]
    if counts.last_event:
        return [
            f"The last event is of {counts.last_event}, so events are {allowed}. Unless this is a "
            "holiday, raise it."
        ]
    return []


def estimate_notes(counts: Counts, nowcast: Nowcast | None, *, has_timing: bool) -> Iterator[str]:
    if counts.holed:
        yield f"The events lack some days after {counts.holed[-1]}, so that date is not estimated."
    if not has_timing:
        yield (
            "There is only the rate so far, and no estimate or early warning, until enough dates "
            "have matured to show when events come. To have them sooner, run `truerate calibrate` "
            "on rows with the id columns and score_date."
        )
    if nowcast:
        # The youngest date that has seen a quarter of its horizon, or else the oldest.
        triangle, found = nowcast.triangle, nowcast.estimates
        open_ = np.flatnonzero(~triangle.is_mature)
        row = max(open_[triangle.ages[open_] >= triangle.horizon // 4], default=open_[0])
        yield (
            f"After {triangle.ages[row]} of {triangle.horizon} days, "
            f"{date.fromordinal(triangle.days[row])} is estimated to end at {found.rate[row]:.1%} "
            f"({found.low[row]:.1%} to {found.high[row]:.1%}), where the model predicted "
            f"{triangle.predicted_mean[row]:.1%}."
        )
