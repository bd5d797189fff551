"""Events that reach the table later than `event_lag_days` allows.

They show when a date is counted again, as more events on days that had been taken to be complete.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date

import numpy as np

from truerate.monitoring.early.triangle import RunOff

WORTH_SAYING = 0.1  # of one day's events
MOST_LATE = 0.95  # the share of late events that the lag should cover


def lag_needed(counted: Iterable[RunOff], stored: Mapping[date, RunOff]) -> int | None:
    """Return the `event_lag_days` that would have waited for the late events, if there were any."""
    lags, n_late, n_a_day = [], [], 0.0
    for now in counted:
        before = stored.get(now.day)
        if before and before.run_id == now.run_id and before.as_of < now.as_of:
            age = min(before.age, now.age)
            n_late += np.maximum(now.events[:age] - before.events[:age], 0).tolist()
            # An event that was absent n days after it happened needs a lag of over n.
            lags += ((before.as_of - now.day).days - np.arange(age)).tolist()
            n_a_day += now.events.mean()
    if sum(n_late) <= WORTH_SAYING * n_a_day:
        return None
    return int(np.quantile(lags, MOST_LATE, weights=n_late, method="inverted_cdf"))


def without_last_days(run_off: RunOff, lag_days: int) -> RunOff:
    """Return the counts that this lag would have given on the same night."""
    age = max((run_off.as_of - run_off.day).days - lag_days, 0)
    return replace(run_off, events=run_off.events[:age], tags=run_off.tags[:age])
