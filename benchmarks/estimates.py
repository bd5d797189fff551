"""Early estimates and their warning, in simulated worlds and on two real sets of events."""

import argparse
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from benchmarks.event_worlds import CDNOW, HOTELS, World, real, seen_on
from benchmarks.workloads import print_table
from truerate.bundle.timing import Timing
from truerate.monitoring.early.estimates import Nowcast
from truerate.monitoring.early.warning import direction_of, warned_of

HORIZONS = (30, 90, 365)
KINDS = {"new rows": False, "panel": True}
AFTER_SHIFT = 90  # days, whose dates are judged


def nowcast_on(whole, night, timing=None):
    triangle = seen_on(whole, night)
    return Nowcast.of(triangle, np.full(len(triangle.days), True), timing)


def errors(whole, days, age, timing=None):
    """Yield, for each date at this age: the model's error, the estimate's, and its coverage."""
    for day in days:
        (row,) = np.flatnonzero(whole.days == day)
        actual = whole.so_far[row] / whole.n_rows[row]
        nowcast = nowcast_on(whole, day + age, timing)
        found, own = nowcast.estimates, np.searchsorted(nowcast.triangle.days, day)
        yield (
            100 * abs(whole.predicted_mean[row] - actual),
            100 * abs(found.rate[own] - actual),
            found.low[own] <= actual <= found.high[own],
        )


def figures(found):
    model, estimate, coverage = np.mean(found, axis=0)
    return [f"{model:.2f}", f"{estimate:.2f}", f"{estimate / model:.2f}", f"{coverage:.0%}"]


def simulated_errors(rng, n_runs):
    worlds = [
        World(horizon, is_panel, shifted)
        for is_panel, shifted in product(KINDS.values(), (None, "all rows", "new rows"))
        for horizon in HORIZONS
        if not (is_panel and shifted == "new rows")
    ]
    worlds += [World(horizon, shifted="new rows", n_rows=20_000) for horizon in HORIZONS]
    for world in worlds:
        found, age = [], world.horizon // 4
        for _ in range(n_runs):
            days = world.shift_day + rng.choice(AFTER_SHIFT, 4)
            found += errors(world.simulate(rng, AFTER_SHIFT + age), days, age)
        rows = f"{'panel' if world.is_panel else 'new'}, {world.n_rows:,}"
        yield [rows, world.shifted or "none", world.horizon, *figures(found)]


def warnings_by_night(whole, nights):
    standing = None
    for night in nights:
        warning = warned_of(nowcast_on(whole, night).deviations(tolerance=0.1), standing)
        standing = direction_of(warning) if warning else None
        yield standing


def simulated_warnings(rng, n_runs):
    for (kind, is_panel), horizon in product(KINDS.items(), HORIZONS):
        world, n_false = World(horizon, is_panel), 0
        for _ in range(n_runs):
            year = range(world.shift_day, world.shift_day + 365)
            states = [None, *warnings_by_night(world.simulate(rng, 365), year)]
            n_false += sum(bool(b) and a != b for a, b in pairwise(states))
        row = [kind, horizon, f"{n_false / n_runs:.2f}"]
        for shifted in ("all rows", None if is_panel else "new rows"):
            delays = [delay(replace(world, shifted=shifted), rng) for _ in range(3 * n_runs)]
            row.append("{:.0f} ({:.0f})".format(*np.quantile(delays, [0.5, 0.9])) * bool(shifted))
        yield row


def delay(world, rng, longest=200):
    if not world.shifted:
        return 0
    nights = range(world.shift_day + 1, world.shift_day + longest)
    states = enumerate(warnings_by_night(world.simulate(rng, longest), nights), 1)
    return next((days for days, state in states if state == "underestimates"), longest)


def real_errors(folder):
    sets = {"hotel cancellations": (HOTELS, 180), "CDNOW": (CDNOW, 60)}
    for (name, (select, n_training_days)), horizon in product(sets.items(), (30, 90)):
        whole, training = real(select, folder, horizon, n_training_days)
        distinct = (training.events / training.copies(training.sharing)).sum()
        by_age = tuple(training.events.sum(axis=0).tolist())
        timing = Timing(int(training.n_rows.sum()), by_age, int(distinct))
        for age in (horizon // 4, horizon // 2):
            yield [name, horizon, age, *figures(list(errors(whole, whole.days, age, timing)))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, nargs="?", help="a folder with the two real sets")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    shown = ["Model's error", "Estimate's", "Ratio", "Covered"]
    print_table(["Rows", "Shift", "Horizon", *shown], simulated_errors(rng, arguments.runs))
    print_table(
        ["Rows", "Horizon", "False a year", "Days to see all rows shift", "Only new rows"],
        simulated_warnings(rng, arguments.runs // 5),
    )
    if arguments.events:
        print_table(["Data", "Horizon", "Age", *shown], real_errors(arguments.events))


if __name__ == "__main__":
    main()
