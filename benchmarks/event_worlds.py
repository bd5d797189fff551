"""Run-off triangles, simulated and real, and what a night would know of them."""

from dataclasses import dataclass, replace

import duckdb
import lightgbm
import numpy as np

from truerate.monitoring.early.ages import checkpoints
from truerate.monitoring.early.night import MEMORY_DAYS
from truerate.monitoring.early.triangle import Triangle

NEVER = 10**6  # the age of a row's first event, if it has none
RISKS = np.array([0.03, 0.06, 0.10, 0.15, 0.26])  # of five groups of the same size


def triangle_of(dates, horizon):
    """`dates` yields each one's day, its rows' ids, probabilities and ages at their first event."""
    days, n_rows, means, events, tags = [], [], [], [], []
    for day, ids, probabilities, ages in dates:
        happened = ages <= horizon
        least = np.full(horizon, np.iinfo(np.int64).max)
        np.minimum.at(least, ages[happened] - 1, ids[happened] * 2654435761 % 2**32)
        events.append(np.bincount(ages[happened] - 1, minlength=horizon))
        days.append(day), n_rows.append(len(ids)), means.append(probabilities.mean())
        tags.append(least)
    return Triangle(
        night=days[-1] + horizon,
        days=np.array(days),
        n_rows=np.array(n_rows, float),
        predicted_mean=np.array(means),
        ages=np.full(len(days), horizon),
        events=np.array(events, float),
        tags=np.array(tags),
    )


def seen_on(triangle, night):
    """Return the dates that a night reads, each as it was at its last checkpoint."""
    recent = triangle.take(triangle.days >= night - triangle.horizon - MEMORY_DAYS)
    ages = np.array([0, *checkpoints(triangle.horizon)])
    counted = ages[np.searchsorted(ages, np.maximum(night - recent.days, 0), "right") - 1]
    return replace(recent, ages=counted).as_of(night)


@dataclass(frozen=True)
class World:
    """A calibrated model of a rate of 12%, until the log-odds shift on `shift_day`."""

    horizon: int
    is_panel: bool = False
    shifted: str | None = None  # "all rows" that are open, or only "new rows"
    n_rows: int = 2_000
    day_effect: float = 0.1  # its standard deviation. Half of a day's lasts to the next.
    weekend: float = 0.5  # a weekend day's events, against a weekday's
    shift: float = 0.5

    @property
    def shift_day(self):
        return self.horizon + MEMORY_DAYS

    def simulate(self, rng, n_days):
        """Return the dates up to `n_days` after the shift."""
        n_dates = self.shift_day + n_days
        noise = rng.normal(0, self.day_effect * 0.75**0.5, n_dates + self.horizon + 1)
        effect = np.exp(np.convolve(noise, 0.5 ** np.arange(20))[: len(noise)])
        effect *= np.where(np.arange(len(effect)) % 7 < 2, self.weekend, 1)
        effect /= np.exp(self.day_effect**2 / 2) * (5 + 2 * self.weekend) / 7
        risks = np.resize(RISKS, self.n_rows)
        dates = (self._panel if self.is_panel else self._new_rows)(rng, risks, effect, n_dates)
        return triangle_of(dates, self.horizon)

    def _hazards(self, risks):
        """Return the cumulative hazard over the horizon, before and after the shift."""
        odds = risks / (1 - risks)
        return np.log1p(odds), np.log1p(odds * np.exp(self.shift if self.shifted else 0))

    def _panel(self, rng, risks, effect, n_dates):
        """The same ids on every date, each with events at a steady hazard."""
        before, after = self._hazards(risks)
        next_event, ids, dates = np.full(len(risks), NEVER), np.arange(len(risks)), []
        for day in reversed(range(len(effect))):
            if day < n_dates:
                dates.append((day, ids, risks, next_event - day))
            hazard = (after if day > self.shift_day else before) * effect[day] / self.horizon
            next_event = np.where(rng.exponential(size=len(risks)) < hazard, day, next_event)
        return reversed(dates)

    def _new_rows(self, rng, risks, effect, n_dates):
        """Other ids on every date. The riskier a group, the earlier its events come."""
        before, after = (each[:, None] for each in self._hazards(RISKS))
        ages = np.arange(1, self.horizon + 1)
        shapes = np.linspace(1.2, 0.8, len(RISKS))[:, None]
        shares = np.diff((np.arange(self.horizon + 1) / self.horizon) ** shapes)
        for day in range(n_dates):
            is_shifted = day + (ages if self.shifted == "all rows" else 1) > self.shift_day
            hazards = (np.where(is_shifted, after, before) * shares * effect[day + ages]).cumsum(1)
            draws, first = rng.exponential(size=len(risks)), np.empty(len(risks), np.int64)
            for group, hazard in enumerate(hazards):
                rows = slice(group, None, len(RISKS))
                first[rows] = np.searchsorted(hazard, draws[rows]) + 1
            yield day, day * len(risks) + np.arange(len(risks)), risks, first


HOTELS = """
    select
        id,
        score_date - date '2015-07-01' as day,
        coalesce(event_date - score_date, $never) as age,
        columns('lead_time|nights|adults|is_repeated_guest|adr'),
        hash(columns('hotel|segment|channel|_type')) % 1000
    from read_parquet($folder || '/hotel_cancellations.parquet')
    where score_date between '2015-07-01' and '2017-05-30' and age > 0
"""
# Every customer, on each day from when the last one had joined.
CDNOW = """
    with purchases as (
        select
            customer_id as id,
            date - date '1997-04-01' as day,
            count(*) over so_far as n_purchases,
            sum(dollar_value) over so_far as spent,
            lead(day) over so_far as next_day
        from (
            select customer_id, date, sum(dollar_value) as dollar_value
            from read_parquet($folder || '/cdnow_purchases.parquet')
            group by all
        )
        window so_far as (partition by customer_id order by date)
    )

    select
        id,
        today as day,
        coalesce(next_day - today, $never) as age,
        today - purchases.day as recency,
        n_purchases / (today + 45) as frequency,
        spent / n_purchases as basket
    from purchases, range(455 - $horizon + 1) as dates (today)
    where today >= purchases.day and today < coalesce(next_day, $never)
"""


def real(select, folder, horizon, n_training_days):
    """Fit a booster on the first days, and return the dates that it then scores, and those days."""
    values = {"folder": str(folder), "never": NEVER, "horizon": horizon}
    used = {name: value for name, value in values.items() if f"${name}" in select}
    ids, days, ages, *features = (
        duckdb.execute(f"{select} order by day, id", used).fetchnumpy().values()
    )
    features = np.column_stack(features).astype(np.float32)
    fitted = np.flatnonzero(days < n_training_days)
    fitted = np.random.default_rng(0).permutation(fitted)[:200_000]
    model = lightgbm.LGBMClassifier(n_estimators=60, num_leaves=8, verbosity=-1)
    model.fit(features[fitted], ages[fitted] <= horizon)
    probabilities = model.predict_proba(features)[:, 1]
    by_day = np.split(np.arange(len(days)), np.flatnonzero(np.diff(days)) + 1)
    dates = ((days[rows[0]], ids[rows], probabilities[rows], ages[rows]) for rows in by_day)
    whole = triangle_of(dates, horizon)
    return whole.take(whole.days >= n_training_days + horizon), whole.take(
        whole.days < n_training_days
    )
