"""How often `compare` tells two equally good models apart, and how often it finds a 2% gain.

Run: python -m benchmarks.challengers
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit

from truerate.challenging.verdict import N_BUCKETS, LossSums, paired_difference

ERROR = 0.3  # the standard deviation of a model's error, in log-odds
GAIN_ERROR = 0.47  # that of a model whose log loss is 2% higher; the table shows the gain


@dataclass(frozen=True)
class World:
    """`new` rows each date; a `panel` of the same ids; or one date's rows and labels `repeated`."""

    rows: str = "new"
    horizon: int = 1
    shock: float = 0  # the standard deviation of the rate's day effects, in log-odds
    lean: float = 0  # one model predicts this much too high, and the other equally badly too low
    swing: float = 0  # that of day effects which enlarge one model's errors and shrink the other's
    published_error: float = ERROR


def simulate(world, n_dates, n_rows, rng):
    """Return each date's sums, and the published log loss. Errors in a panel last for ever."""
    shape = (n_dates if world.rows == "new" else 1, n_rows)
    risk, first, second = rng.standard_normal((3, *shape), np.float32)
    risk = risk - 1.5

    def day_effects():  # a date feels each of the days in its horizon
        days = rng.standard_normal(n_dates + world.horizon - 1)
        return np.convolve(days, np.ones(world.horizon), "valid")[:, None] / world.horizon**0.5

    rate = expit(risk + world.shock * day_effects())
    if world.rows == "panel":
        # The earliest of a window's exponential clocks is uniform after this change of scale, and
        # dates share it while their windows do. So one event labels many rows.
        clocks = rng.standard_exponential((n_dates + world.horizon - 1, n_rows), np.float32)
        earliest = np.stack([clocks[day : day + world.horizon].min(0) for day in range(n_dates)])
        draws = -np.expm1(-earliest * world.horizon)
    else:
        draws = rng.random(shape)
    labels = (draws < rate).astype(np.int8)
    tilt = np.exp(world.swing * day_effects())
    published = expit(risk + world.published_error * first * tilt + world.lean)
    bias = _as_bad_as(world.lean, world.shock) if world.lean else 0
    challenger = expit(risk + ERROR * second / tilt + bias)
    buckets = np.arange(n_rows) % N_BUCKETS
    sums = {
        day: LossSums.of(np.stack([1 - a, a]), np.stack([1 - b, b]), y, buckets)
        for day, (a, b, y) in enumerate(zip(published, challenger, labels, strict=True))
    }
    return sums, -np.log(np.where(labels[0], published[0], 1 - published[0])).mean()


@cache
def _as_bad_as(bias, shock):
    """Return the negative bias whose expected log loss equals that of this positive one."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    weights = weights / weights.sum()
    rate = weights @ expit(-1.5 + np.hypot(1, shock) * nodes)

    def loss(shift):
        return weights @ np.logaddexp(0, shift - 1.5 + np.hypot(1, ERROR) * nodes) - rate * shift

    best = minimize_scalar(loss).x
    return brentq(lambda shift: loss(shift) - loss(bias), -3, best)


def verdicts(world, date_counts, n_rows, n_runs, rng):
    """Return verdicts as runs by counts of dates, and the mean gain as a share of the log loss."""
    found, gains = [], []
    for _ in range(n_runs):
        sums, loss = simulate(world, max(date_counts), n_rows, rng)
        each = [
            paired_difference({day: sums[day] for day in range(n)}, world.horizon)
            for n in date_counts
        ]
        found.append([difference.verdict for difference in each])
        gains.append(-each[-1].mean / loss)
    return np.array(found), np.mean(gains)


EFFECTS = {
    "none": {},
    "on the rate": {"shock": 0.15, "lean": 0.15},
    "on the errors": {"swing": 0.05},
}
DATE_COUNTS = (1, 3, 7, 14, 30, 60)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    worlds = [World(*each) for each in product(("new", "panel"), (1, 30, 90))]

    print("| Rows | Horizon | Day effects |", " | ".join(f"{n} dates" for n in DATE_COUNTS), "|")
    print("|---" * (3 + len(DATE_COUNTS)) + "|")
    for world, effects in [*product(worlds, EFFECTS), (World("repeated"), "none")]:
        found, _ = verdicts(
            replace(world, **EFFECTS[effects]), DATE_COUNTS, 1000, options.runs, rng
        )
        wrong = " | ".join(f"{share:.1%}" for share in (found != "unclear").mean(axis=0))
        print(f"| {world.rows} | {world.horizon} | {effects} | {wrong} |", flush=True)

    print("\n| Rows | Horizon | Gain | Found in 14 dates of 5,000 rows |\n|---|---|---|---|")
    for world in worlds:
        worse = replace(world, published_error=GAIN_ERROR)
        found, gain = verdicts(worse, [14], 5000, options.runs // 2, rng)
        print(f"| {world.rows} | {world.horizon} | {gain:.1%} | {(found == 'better').mean():.0%} |")


if __name__ == "__main__":
    main()
