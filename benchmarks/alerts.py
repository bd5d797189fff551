"""The alerts in simulated worlds, beside NannyML's rule; and on the flights."""

import argparse
import logging
import tempfile
from dataclasses import replace
from datetime import timedelta
from itertools import product

import numpy as np

import truerate
from benchmarks.alert_worlds import FIRST_DAY, THREE_GROUPS, ManyClasses, Noise, World, calendar
from benchmarks.workloads import print_table
from truerate.monitoring.alerts.cadence import Dated
from truerate.monitoring.alerts.ranking import ranking_rule, ranking_sums
from truerate.monitoring.alerts.rate import rate_rule
from truerate.monitoring.alerts.rule import State, judge
from truerate.monitoring.history import look_back

NOISE = {
    "independent": Noise(),
    "small shocks": Noise(sd=0.1),
    "small, lasting": Noise(sd=0.1, rho=0.45),
    "large shocks": Noise(sd=0.6),
    "large, lasting": Noise(sd=0.6, rho=0.45),
    "weekly": Noise(weekend=0.4),
    "same customers": Noise(horizon=30, is_panel=True),
    "missing days": Noise(sd=0.1, rho=0.45, missing=0.25),
}
SHOCKS = list(NOISE.values())[:5]
SIZES = list(product((300, 5_000, 1_000_000), (0.01, 0.15, 0.5)))  # rows a date, and the rate
SHIFT_DAY = 60
# For each cadence: the days of a run, and the day on which a fault begins.
SPANS = {
    "daily": (365, SHIFT_DAY),
    "weekdays": (365, SHIFT_DAY),
    "weekly": (730, 365),
    "irregular": (730, 365),
    "monthly": (1095, 365),
    "quarterly": (2190, 1095),
}


def directions(rule, world, sums):
    """Return each date's direction: -1 overestimates, 1 underestimates, 0 quiet."""
    dates = [FIRST_DAY + timedelta(n) for n in world.days.tolist()]
    dated, state, found = Dated(world.days, sums), State.quiet(sums.shape[2]), []
    none = dated.take(dates=slice(0))
    for today in range(sums.shape[1]):
        first = np.searchsorted(world.days, (look_back(dates, dates[today]) - FIRST_DAY).days)
        history = dated.take(dates=slice(first, today + 1))
        state = judge(rule, history, state, reference=none, family_size=world.n_classes).state
        found.append(state.direction)
    return np.array(found)


def rate(world, deciles):
    rule = rate_rule(tolerance=0.1, horizon_days=world.horizon)
    return directions(rule, world, deciles.sum(axis=-1))


def ranking(world, deciles):
    return directions(ranking_rule(horizon_days=world.horizon), world, ranking_sums(deciles))


def nannyml(_, deciles):
    """Its default threshold: a day over three standard deviations from the reference's mean."""
    sums = deciles.sum(axis=-1)
    gap = (sums[3] - sums[1]) / np.where(sums[0] > 0, sums[0], np.nan)
    centre, spread = np.nanmean(gap[:SHIFT_DAY], axis=0), np.nanstd(gap[:SHIFT_DAY], axis=0)
    found = np.where(np.abs(gap - centre) > 3 * spread, np.sign(gap - centre), 0)
    return found * (np.arange(len(gap)) >= SHIFT_DAY)[:, None]


def episodes_a_year(world, rules=(rate, ranking), *, shift=0.0, quiet_days=0):
    """Return the mean over runs, of all classes together."""
    deciles = world.deciles(shift, SHIFT_DAY)
    found = np.array([rule(world, deciles) for rule in rules])
    opened = (found != 0) & (np.diff(found, axis=1, prepend=0) != 0)
    n_days = world.days[-1] - world.days[0] + np.diff(world.days).mean() - quiet_days
    return opened.sum(axis=(0, 1)).mean() * world.n_classes * 365 / n_days


def dates_to_see(world, rule, start, shift=0.0):
    """Return, by run, the matured dates until an episode is open. After 60 it is never."""
    first = np.searchsorted(world.days, start)
    seen = rule(world, world.deciles(shift, start)[:, : first + 60])[first:] == -1
    seen = seen.reshape(len(seen), -1, world.n_classes).any(axis=2)
    return np.where(seen.any(axis=0), seen.argmax(axis=0) + 1, np.inf)


def false_cells(worlds, *rules, **options):
    false = [episodes_a_year(world, *rules, **options) for world in worlds]
    return f"{np.mean(false):.2f}", f"{max(false):.2f}"


def delay_cell(worlds, rule, start, shift=0.0):
    """The median of all runs, and in brackets that of the worst world."""
    delays = [dates_to_see(world, rule, start, shift) for world in worlds]
    both = np.median(delays), np.median(delays, axis=1).max()
    return "{:g} ({:g})".format(*both).replace("inf", "never")


def beside_nannyml(rng, runs):
    days = calendar("daily", 365)
    worlds = [
        World(rng, days, runs, *size, noise, THREE_GROUPS)
        for noise, size in product(NOISE.values(), SIZES)
    ]
    table = [
        (
            name,
            *false_cells(worlds, rules, quiet_days=quiet_days),
            *(delay_cell(worlds, rules[0], SHIFT_DAY, shift) for shift in (0.5, 1.8)),
        )
        for name, rules, quiet_days in (
            ("truerate", (rate, ranking), 0),
            ("NannyML's rule", (nannyml,), SHIFT_DAY),
        )
    ]
    print_table(("Rule", "False episodes a year", "Worst", "Days to see 0.5", "To see 1.8"), table)


def cadences(rng, runs):
    def worlds(cadence, noises):
        days = calendar(cadence, SPANS[cadence][0], rng)
        return [World(rng, days, runs, *size, noise) for noise, size in product(noises, SIZES)]

    def row(name, cadence, found):
        delays = (delay_cell(found, rate, SPANS[cadence][1], shift) for shift in (0.5, 1.0))
        return name, *false_cells(found), *delays

    table = [row(name, name, worlds(name, SHOCKS)) for name in list(SPANS)[1:]]
    for name, change in (
        ("a fifth tiny", {"tiny": 0.2}),
        ("new rows, horizon 90", {"horizon": 90}),
    ):
        noises = [replace(NOISE[kind], **change) for kind in ("independent", "small, lasting")]
        table.append(row(f"daily, {name}", "daily", worlds("daily", noises)))
    many = [
        ManyClasses(rng, calendar("daily", 365), runs // 2, rows, n_classes, noise)
        for rows, n_classes, noise in product((1_000, 100_000), (3, 10), SHOCKS[::2])
    ]
    table.append(row("daily, 3 or 10 classes", "daily", many))
    header = "Dates", "False episodes a year", "Worst", "Dates to see 0.5", "To see 1.0"
    print_table(header, table)


def panels(rng, runs):
    table = []
    for cadence, horizon in product(("daily", "weekly", "monthly"), (30, 90, 365)):
        n_days, start = SPANS[cadence]
        noises = [Noise(sd, 0.45, horizon=horizon, is_panel=True) for sd in (0, 0.6)]
        worlds = [
            World(rng, calendar(cadence, n_days), runs, *size, noise)
            for noise, size in product(noises, SIZES)
        ]
        table.append((cadence, horizon, *false_cells(worlds), delay_cell(worlds, rate, start, 1.0)))
    print_table(("Panel", "Horizon", "False episodes a year", "Worst", "Dates to see 1.0"), table)


def lost_rankings(rng, runs):
    def two(days, fault):
        sizes = product((1_000, 5_000, 100_000), (0.04, 0.15, 0.5))
        return [World(rng, days, runs, *s, n, fault=fault) for s, n in product(sizes, SHOCKS[::2])]

    def many(days, fault):
        kinds = product((1_000, 5_000), (3, 10), SHOCKS[::2])
        return [ManyClasses(rng, days, runs, *kind, fault=fault) for kind in kinds]

    table = []
    for name, make, cadence, n_before in (
        ("daily", two, "daily", 60),
        ("daily", two, "daily", 7),
        ("weekly", two, "weekly", 2),
        ("monthly", two, "monthly", 12),
        ("monthly", two, "monthly", 0),
        ("daily, 3 or 10 classes", many, "daily", 60),
    ):
        days = calendar(cadence, 1095)[: n_before + 60]
        start = days[n_before]
        delays = (delay_cell(make(days, (start, slope)), ranking, start) for slope in (0, 0.5))
        table.append((name, n_before, *delays))
    print_table(("Dates", "Dates before", "Dates to see AUC 0.5", "To see a halved slope"), table)

    days = calendar("daily", 365)
    harmless = {
        "The rate shifts by 1.8": (two(days, None), 1.8),
        "One of 3 or 10 classes shifts by 1.0": (many(days, None), 1.0),
        "The slope is 1.5": (two(days, (0, 1.5)), 0.0),
        "The slope strays by 0.25 a day": (
            [World(rng, days, runs, *size, Noise(rho=0.45, slope_sd=0.25)) for size in SIZES],
            0.0,
        ),
        "Calibrated, with an AUC of 0.55": (
            [World(rng, days, runs, *size, SHOCKS[2], THREE_GROUPS / 6) for size in SIZES],
            0.0,
        ),
    }
    print_table(
        ("No ranking is lost", "Ranking episodes a year", "Worst"),
        [(name, *false_cells(w, (ranking,), shift=shift)) for name, (w, shift) in harmless.items()],
    )


def flights():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        demo = truerate.demo(folder)
        print(*demo.alerts, "", sep="\n")
        settings = truerate.Settings.load(folder, output="nightly", recalibrate_nightly=True)
        for night in np.arange("2013-05-01", "2013-12-31", dtype="datetime64[D]").tolist():
            truerate.run(settings, date=night, as_of=night)
        refitted = truerate.query("drift_by_month", settings).to_dicts()
    gaps = (np.mean([abs(row["gap"]) for row in months]) for months in (demo.by_month, refitted))
    print_table(
        ("Mean monthly gap, frozen", "Recalibrated nightly"),
        [[f"{100 * gap:.1f} points" for gap in gaps]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027, help="the constants were tuned on 1")
    parser.add_argument("--runs", type=int, default=200, help="of each world in the first table")
    options = parser.parse_args()
    beside_nannyml(np.random.default_rng(options.seed), options.runs)
    for table in (cadences, panels, lost_rankings):
        table(np.random.default_rng(options.seed), options.runs // 8)
    flights()
