"""Simulated outcomes of a model that is calibrated in the long run, as the alerts' input."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax
from scipy.stats import norm

FIRST_DAY = date(2024, 1, 1)
WARM_UP = 150
# Groups of equal size, in log-odds. Ten give an AUC of 0.77 at a rate of 15%.
THREE_GROUPS = np.array([-1.22, 0, 1.22])
TEN_GROUPS = 1.15 * norm.ppf(np.arange(0.05, 1, 0.1))


def calendar(cadence, n_days, rng=None):
    """Return the scoring dates, as days after `FIRST_DAY`."""
    if cadence == "irregular":  # 1 to 20 days apart
        days = np.cumsum(rng.integers(1, 21, n_days))
        return days[days < n_days]
    is_scored = {
        "daily": lambda _: True,
        "weekdays": lambda day: day.weekday() < 5,
        "weekly": lambda day: day.weekday() == 0,
        "monthly": lambda day: day.day == 1,
        "quarterly": lambda day: day.day == 1 and day.month % 3 == 1,
    }[cadence]
    return np.array([n for n in range(n_days) if is_scored(FIRST_DAY + timedelta(n))])


@dataclass(frozen=True)
class Noise:
    sd: float = 0  # of the day effect, in log-odds
    rho: float = 0  # its correlation from one date to the next; in a panel, from one day
    slope_sd: float = 0  # of a date's own slope, which is 1 on average
    weekend: float = 0
    missing: float = 0  # the share of dates on which a series has no rows
    tiny: float = 0  # the share on which it has one row in each group
    horizon: int = 1
    is_panel: bool = False


def day_effects(rng, n_dates, runs, noise):
    effects = np.zeros((WARM_UP + n_dates, runs))
    for n in range(len(effects)):
        fresh = rng.normal(0, noise.sd * np.sqrt(1 - noise.rho**2), runs)
        effects[n] = noise.rho * effects[n - 1] + fresh
    return effects


def centred(groups, rate):
    return groups + brentq(lambda x: expit(x + groups).mean() - rate, -12, 12)


class World:
    """Two classes. `positives` are groups by dates by runs, the lowest risk first."""

    n_classes = 1  # that have a series of their own

    def __init__(self, rng, days, runs, rows, rate, noise, groups=TEN_GROUPS, fault=None):
        """A `fault` is (day, slope): from then the true log-odds have that slope, at one mean."""
        self.days, self.horizon = days, noise.horizon
        self.log_odds = centred(groups, rate)
        self.group_size = np.full((len(days), runs), rows // len(groups))
        steps = np.arange(days[-1] + 1) if noise.is_panel else days
        effects = day_effects(rng, len(steps), runs, noise)
        week = noise.weekend * ((np.arange(7) >= 5) - 2 / 7)
        elapsed = np.concatenate([np.arange(WARM_UP), WARM_UP + steps])
        effects += week[np.add.outer(elapsed, rng.integers(7, size=runs)) % 7]
        if noise.is_panel:
            self.positives = self._lasting(rng, effects - noise.sd**2 / 2)[:, WARM_UP + days]
            return
        shape = self.group_size.shape
        self.group_size = np.rint(self.group_size * rng.lognormal(0, 0.1, shape)).astype(int)
        draw = rng.random(shape)
        self.group_size[draw < noise.missing] = 0
        self.group_size[draw > 1 - noise.tiny] = 1
        points, weights = np.polynomial.hermite_e.hermegauss(21)

        slope_errors = np.zeros(shape)
        if noise.slope_sd:
            slope_errors = day_effects(rng, *shape, replace(noise, sd=noise.slope_sd))[WARM_UP:]

        def excess(centre, target):
            by_point = expit(centre + np.add.outer(noise.sd * points, week)).mean(axis=1)
            return by_point @ weights / weights.sum() - expit(target)

        def chances(log_odds):
            centres = [brentq(excess, -15, 15, (x,)) for x in log_odds]
            tilts = np.multiply.outer(log_odds - log_odds.mean(), slope_errors)
            return expit(np.add.outer(centres, effects[WARM_UP:]) + tilts)

        chance = chances(self.log_odds)
        if fault:
            start, slope = fault
            chance[:, days >= start] = chances(centred(slope * groups, rate))[:, days >= start]
        self.positives = rng.binomial(self.group_size, chance)

    def _lasting(self, rng, effects):
        """The same rows are scored each time, and one that turns positive stays so for a while."""
        size, log_odds = self.group_size[0, 0], self.log_odds[:, None]
        shape = (self.horizon, len(log_odds), effects.shape[1])
        turned = list(rng.binomial(size, expit(log_odds) / self.horizon, shape))
        totals = [sum(turned)]
        for today in effects:
            still = totals[-1] - turned.pop(0)
            chance = expit(log_odds + today - np.log(self.horizon))
            turned.append(rng.binomial(np.maximum(size - still, 0), chance))
            totals.append(still + turned[-1])
        return np.stack(totals[1:], axis=1)

    def deciles(self, shift=0.0, start=0):
        """Return 4 sums by dates by runs by groups, predicted too high by `shift` from `start`."""
        p = expit(self.log_odds + shift * (self.days >= start)[:, None, None])
        n = self.group_size[..., None] + 0 * p
        return np.stack([n, n * p, n * p * (1 - p), self.positives.transpose(1, 2, 0)])[..., ::-1]


class ManyClasses:
    """Rows of 40 kinds, with a day effect on each class. Series are runs by classes."""

    horizon = 1

    def __init__(self, rng, days, runs, rows, n_classes, noise, fault=None):
        self.days, self.n_classes, self.size = days, n_classes, rows // 40
        self.margins = rng.normal(0, 1, (40, n_classes)) - np.linspace(0, 2, n_classes)
        effects = day_effects(rng, len(days), runs * n_classes, noise)[WARM_UP:]
        effects = effects.reshape(len(days), runs, 1, n_classes)
        chance = softmax(self.margins + effects, axis=-1)
        self.predicted = chance.mean(axis=(0, 1))
        if fault:
            start, slope = fault
            centre = np.log(self.predicted.mean(axis=0))
            flatter = centre + slope * (self.margins - centre)
            chance[days >= start] = softmax(flatter + effects[days >= start], axis=-1)
        self.positives = rng.multinomial(self.size, chance)

    def deciles(self, shift=0.0, start=0):
        """As `World.deciles`. The shift is in the first class's margin."""
        shifts = np.outer(shift * (self.days >= start), np.arange(self.n_classes) == 0)
        p = softmax(np.log(self.predicted) + shifts[:, None, None], axis=-1)
        order = np.argsort(-p, axis=2)
        by_kind = self.size, self.size * p, self.size * p * (1 - p), self.positives
        sums = np.take_along_axis(np.stack(np.broadcast_arrays(*by_kind)), order[None], axis=3)
        sums = sums.reshape(4, len(self.days), -1, 10, 4, self.n_classes).sum(axis=4)
        return sums.swapaxes(3, 4).reshape(4, len(self.days), -1, 10)
