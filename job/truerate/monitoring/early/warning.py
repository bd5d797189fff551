"""The `early` warning. It cannot tell more events from sooner ones, so it never needs attention."""

from collections.abc import Sequence

from truerate.monitoring.early.estimates import Deviation
from truerate.monitoring.statuses import Direction

# The chance that the pace is beyond the tolerance: to raise the warning, and to keep it. Empirical.
SURE, LIKELY = 0.6, 0.1


def direction_of(deviation: Deviation) -> Direction:
    return Direction.UNDERESTIMATES if deviation.is_higher else Direction.OVERESTIMATES


def warned_of(deviations: Sequence[Deviation], standing: str | None) -> Deviation | None:
    """Return what to warn of tonight, given the direction of the last night's warning."""
    enough = [
        each
        for each in deviations
        if each.chance > (LIKELY if direction_of(each) == standing else SURE)
    ]
    return max(enough, key=lambda each: each.chance, default=None)


def describe(deviation: Deviation) -> str:
    span = f"the last {deviation.n_weeks} weeks" if deviation.n_weeks > 1 else "the last week"
    which = f"For rows scored in {span}" if deviation.is_of_vintages else f"Over {span}"
    side, other_cause = ("above", "sooner") if deviation.is_higher else ("below", "later")
    return (
        f"{which}, events have run about {abs(deviation.ratio - 1):.0%} {side} what the model "
        f"expects. Unless they are only coming {other_cause}, it {direction_of(deviation)}."
    )
