"""Refit a calibrator from stored margins and matured labels, without scoring again."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

import numpy as np

from truerate.arrays import Codes, Floats
from truerate.bundle.bundle import Bundle
from truerate.bundle.store import Store
from truerate.calibration.calibrators import Calibrator
from truerate.calibration.fitting import FEWEST_ROWS, fit_calibrator, fit_shift
from truerate.calibration.metrics import log_loss
from truerate.errors import DataError
from truerate.monitoring.history import last_judged_dates
from truerate.monitoring.labels import Published, join_labels, read_labels
from truerate.project import Project
from truerate.settings import Method
from truerate.warehouse.sql import quote

FIT_DAYS = 14
JUDGE_DAYS = 3
MOST_ROWS_A_DAY = 100_000


class TooFewLabels(DataError):
    """There is not yet enough to refit on."""


@dataclass(frozen=True)
class Recalibration:
    fitted_on: tuple[date, date]
    judged_on: tuple[date, date]
    current_log_loss: float
    new_log_loss: float
    version: str | None = None  # the new one, saved only if it won
    promoted: bool = False


@dataclass(frozen=True)
class _Day:
    day: date
    margins: Floats
    labels: Codes


def recalibrate(
    project: Project, as_of: date, *, method: Method | None, days: int = FIT_DAYS, promote: bool
) -> Recalibration:
    """Fit on `days` dates, and judge on the next. A winner is fitted again on the latest dates.

    With no `method`, only the intercepts move.
    """
    store = project.store
    bundle = store.load()
    manifest, link = bundle.manifest, bundle.manifest.model.link
    frozen = manifest.frozen or manifest.calibrator
    known = _labelled_days(project, bundle, as_of, days + JUDGE_DAYS)
    n_later = min(JUDGE_DAYS, len(known) // 2)
    if not n_later:
        raise TooFewLabels(
            f"Recalibrating needs two dates that this model scored and whose labels are in, and "
            f"there are {len(known)}. Run `truerate monitor`, or wait for labels."
        )

    def fit(chosen: list[_Day]) -> Calibrator:
        margins, labels = _joined(chosen)
        if np.bincount(labels, minlength=len(bundle.classes)).min() < FEWEST_ROWS:
            raise TooFewLabels(
                f"From {chosen[0].day} to {chosen[-1].day} a class has under {FEWEST_ROWS} "
                "labelled rows. Give more --days."
            )
        return (
            fit_calibrator(margins, link, labels, method)
            if method
            else fit_shift(frozen, margins, link, labels)
        )

    earlier, later = known[:-n_later], known[-n_later:]
    margins, labels = _joined(later)
    rival = _as_it_was(store, bundle, later[0].day)
    before, after = (log_loss(each(margins, link), labels) for each in (rival, fit(earlier)))
    result = Recalibration(
        (earlier[0].day, earlier[-1].day), (later[0].day, later[-1].day), before, after
    )
    if result.new_log_loss >= result.current_log_loss:
        return result
    latest = known[-days:]
    own_spans = manifest.fitted_on[:-1] if manifest.frozen else manifest.fitted_on
    refitted = bundle.with_calibrator(
        fit(latest),
        frozen=frozen,
        fitted_on=(*own_spans, (latest[0].day, latest[-1].day)),
        made_by="recalibrate",
        parent=bundle.version,
    )
    return replace(result, version=store.save(refitted, promote=promote), promoted=promote)


def _as_it_was(store: Store, bundle: Bundle, day: date) -> Calibrator:
    """Return the calibrator of the latest ancestor that has not seen the answers from `day` on."""
    manifest = bundle.manifest
    while manifest.frozen and manifest.parent and manifest.fitted_on[-1][1] >= day:
        if not (parent := store.manifest(manifest.parent)):
            return manifest.frozen
        manifest = parent
    return manifest.calibrator


def _labelled_days(project: Project, bundle: Bundle, as_of: date, count: int) -> list[_Day]:
    last = as_of - timedelta(project.settings.days_to_mature)
    days = last_judged_dates(project, bundle.manifest.model.id, last=last, count=count)
    found = (
        project.session.retrying(
            partial(_outcomes, project, published, as_of), f"read the outcomes of {published.day}"
        )
        for published in filter(None, (Published.find(project.output, day) for day in days))
        if published.details.classes == bundle.classes
    )
    return list(filter(None, found))


def _outcomes(project: Project, published: Published, as_of: date) -> _Day | None:
    if not (labels := read_labels(project.session, published, as_of)):
        return None
    details = published.details
    one_in = details.n_rows // MOST_ROWS_A_DAY + 1
    table = project.session.table(
        f"select label, {quote(*details.classes.columns('margin'))}"
        f" from ({join_labels(project, published, labels)}) where label is not null"
        f" and hash({quote(*details.ids)}) % {one_in} = 0 order by all"
    )
    if not table.num_rows:  # the feed of events no longer covers this date
        return None
    label, *margins = (column.to_numpy() for column in table.columns)
    return _Day(published.day, np.stack(margins), label)


def _joined(days: list[_Day]) -> tuple[Floats, Codes]:
    return np.hstack([day.margins for day in days]), np.hstack([day.labels for day in days])
