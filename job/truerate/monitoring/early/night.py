"""The step of a night that makes early estimates: count, estimate, warn and write."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np

from truerate.bundle.timing import Timing
from truerate.monitoring.early import sayings
from truerate.monitoring.early.counting import read_run_offs, run_off_rows
from truerate.monitoring.early.estimates import Nowcast
from truerate.monitoring.early.lateness import lag_needed, without_last_days
from truerate.monitoring.early.outlook import Outlook
from truerate.monitoring.early.timing import Baseline, learn_baseline
from truerate.monitoring.early.triangle import RunOff, Triangle
from truerate.monitoring.early.visiting import Counts, count_due_dates
from truerate.monitoring.early.warning import describe, direction_of, warned_of
from truerate.project import Project
from truerate.warehouse.output.output import Output
from truerate.warehouse.queries.event_days import MANY_EXPECTED
from truerate.warehouse.session import Row

MEMORY_DAYS = 182  # of matured dates, from which timing and noise are learnt
MOST_HELD_BACK = 14  # days that are left out for late events, beyond `event_lag_days`


@dataclass(frozen=True)
class Early:
    """What a night has to write, and to say."""

    run_offs: list[RunOff] = field(default_factory=list)
    baseline: Baseline | None = None
    estimates: list[Row] = field(default_factory=list)
    outlook: Outlook | None = None
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def write(self, output: Output, night: date) -> None:
        """A date is due until its counts are stored, so those go last."""
        for row in self.estimates:
            output.append("estimates", row["score_date"], [row])
        if self.outlook:
            self.outlook.record(output, night)
        for run_off in self.run_offs:
            output.replace("run_off", run_off.day, run_off_rows(run_off, self.baseline))


def estimate_open_dates(
    project: Project, run_ids: Mapping[date, str | None], as_of: date, *, changed: Collection[date]
) -> Early:
    """`run_ids` has the open dates' scores. Dates that have `changed` are counted at any age."""
    settings = project.settings
    horizon, latest = settings.horizon_days or 0, max(run_ids)
    night = min(as_of - timedelta(settings.event_lag_days), latest + timedelta(horizon))
    first = night - timedelta(horizon + MEMORY_DAYS)
    stored = read_run_offs(project, min([first, *run_ids]), as_of)
    counts = count_due_dates(project, run_ids, stored, as_of, changed=changed)
    if counts.problems or latest not in counts.details:
        return Early(problems=counts.problems)
    model_id, timing = counts.details[latest].model_id, counts.details[latest].timing

    known = {
        day: each for day, each in stored.items() if each.run_id == run_ids.get(day, each.run_id)
    }
    known = {day: each for day, each in (known | counts.run_offs).items() if day >= first}
    if lag := lag_needed(counts.run_offs.values(), stored):
        held_back = min(lag, settings.event_lag_days + MOST_HELD_BACK)
        known |= {d: without_last_days(r, held_back) for d, r in known.items() if r.age < horizon}
    baseline = learn_baseline(Triangle.of(known.values(), horizon, night), timing)
    unmatched = _unmatched(counts, baseline, horizon)
    history = [each for day, each in sorted(known.items()) if day not in unmatched]
    nowcasts = _nowcasts(history, horizon, night, timing)

    fresh = [each for each in history if each.day in counts.run_offs and 0 < each.age < horizon]
    estimates = list(_estimate_rows(fresh, nowcasts, counts))
    before, own = Outlook.latest(project.output, as_of - timedelta(1)), nowcasts.get(model_id)
    standing = before.direction if before and before.model_id == model_id else None
    warning = warned_of(own.deviations(settings.tolerance), standing) if own else None
    oldest_age = (night - min(run_ids)).days
    feed_fault = sayings.feed_fault(counts, unmatched, oldest_age=oldest_age)
    late = [] if feed_fault else sayings.lateness(counts, lag, settings)
    notes = [*late, *sayings.estimate_notes(counts, own, has_timing=bool(baseline))]
    outlook = Outlook(
        model_id,
        direction=direction_of(warning) if warning else None,
        warning=describe(warning) if warning else None,
        feed_fault=feed_fault,
        notes="\n".join(notes),
    )
    run_offs = [each for day, each in counts.run_offs.items() if day not in unmatched]
    return Early(run_offs, own.baseline if own else baseline, estimates, outlook, late)


def _unmatched(counts: Counts, baseline: Baseline | None, horizon: int) -> list[date]:
    """Return the dates without an event, if one of them shows that the feed has other ids."""

    def n_expected(run_off: RunOff) -> float:
        if not baseline:
            return run_off.n_rows * run_off.predicted_mean * (run_off.age == horizon)
        rates = baseline.rate_by(np.array([run_off.age]), run_off.predicted_mean)
        return run_off.n_rows * float(rates[0])

    empty = [each for each in counts.run_offs.values() if not each.events.any()]
    is_sure = any(min(n_expected(r), counts.n_in_feed[r.day]) >= MANY_EXPECTED for r in empty)
    return [each.day for each in empty] if is_sure else []


def _nowcasts(
    history: list[RunOff], horizon: int, night: date, timing: Timing | None
) -> dict[str, Nowcast | None]:
    """Return one for each model that has open dates, since a pace is against one model."""
    triangle = Triangle.of(history, horizon, night)
    model_of = {each.day.toordinal(): each.model_id for each in history}
    models = np.array([model_of[day] for day in triangle.days.tolist()])
    in_use = set(models[~triangle.is_mature].tolist())
    return {model: Nowcast.of(triangle, models == model, timing) for model in in_use}


def _estimate_rows(
    fresh: list[RunOff], nowcasts: Mapping[str, Nowcast | None], counts: Counts
) -> Iterator[Row]:
    for run_off in fresh:
        row: Row = {
            "score_date": run_off.day,
            "as_of": run_off.as_of,
            "age_days": run_off.age,
            "predicted_mean": run_off.predicted_mean,
            "rate_so_far": int(run_off.events.sum()) / run_off.n_rows,
            **dict.fromkeys(("expected_so_far", "estimate", "estimate_low", "estimate_high")),
            "n_rows": run_off.n_rows,
            "model_version": counts.details[run_off.day].model_version,
            "run_id": run_off.run_id,
        }
        if nowcast := nowcasts[run_off.model_id]:
            found = nowcast.estimates
            own = np.searchsorted(nowcast.triangle.days, run_off.day.toordinal())
            row |= {
                "expected_so_far": float(found.expected_so_far[own]),
                "estimate": float(found.rate[own]),
                "estimate_low": float(found.low[own]),
                "estimate_high": float(found.high[own]),
            }
        yield row
