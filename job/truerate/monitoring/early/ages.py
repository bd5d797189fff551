"""At which ages a date's events are counted. A few are enough, so no horizon makes a night long."""

from bisect import bisect_right
from functools import cache

YOUNG_AGES = (1, 3, 7, 10, 14, 18, 24)  # close together, since the warning goes by young dates
PARTS = 8  # of the horizon


@cache
def checkpoints(horizon_days: int) -> tuple[int, ...]:
    """Return the ages, up to the horizon itself.

    >>> checkpoints(90)
    (1, 3, 7, 10, 14, 18, 22, 33, 45, 56, 67, 78, 90)
    """
    parts = {horizon_days * part // PARTS for part in range(2, PARTS + 1)}
    first = horizon_days // PARTS
    young = {age for age in (*YOUNG_AGES, first * (first > max(YOUNG_AGES))) if age < min(parts)}
    return tuple(sorted((young | parts) - {0}))


def is_due(*, counted_age: int, age: int, horizon_days: int) -> bool:
    """Tell whether a date has passed a checkpoint since it was last counted."""
    ages = checkpoints(horizon_days)
    return bisect_right(ages, age) > bisect_right(ages, counted_age)
