"""`run --dry-run`: a night up to the point where it would write."""

import logging
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np

from truerate.bundle.bundle import Bundle
from truerate.columns.keys import key_columns
from truerate.errors import NoRows
from truerate.project import Project
from truerate.scoring.challengers import Challengers, ShadowNight, Stager
from truerate.scoring.dates import Period, score_period
from truerate.scoring.night import Checked, Night, check_night, model_warnings
from truerate.scoring.staging import Job
from truerate.warehouse.queries.query import Query
from truerate.warehouse.sql import quote
from truerate.warehouse.stores.scratch import scratch_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DryNight(Night):
    """A date that would have been published."""

    predicted_mean: dict[str, float] = field(default_factory=dict)  # by class
    class_shares: dict[str, float] = field(default_factory=dict)  # of the rows assigned to each


@dataclass
class DryRun:
    """What a night would have written, and what only a real one can tell."""

    nights: list[DryNight] = field(default_factory=list)
    already_scored: list[date] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def try_period(project: Project, period: Period, *, model: str | None, replace: bool) -> DryRun:
    result, output = DryRun(), project.output

    def try_date(
        project: Project, job: Job, bundle: Bundle, challengers: Challengers, stager: Stager
    ) -> Night:
        with project.session.scope("stage scores"), scratch_folder() as scratch:
            shadows = ShadowNight(project, job, bundle, challengers)
            checked = check_night(project, job, bundle, shadows.stage(stager, scratch), scratch)
            if not output.check_publish("scores", job.day, checked.staged):
                result.not_checked.append("The right to write to the output, which was only read.")
            warnings = [*model_warnings(job, bundle), *checked.details.signals]
            for warning in warnings:
                log.warning("%s", warning)
            shadows.write(stager, scratch, output.check_publish)
            night = DryNight(
                job.day,
                checked.tally.n_rows,
                bundle.version,
                bundle.model.scored_by,
                job.run_id,
                warnings + shadows.warnings,
                shadows.versions,
                _predicted_mean(project, bundle, checked),
                _class_shares(bundle, checked),
            )
        result.nights.append(night)
        return night

    scored = score_period(project, period, model=model, replace=replace, score_date=try_date)
    result.already_scored = scored.already_scored
    if not result.nights:
        result.not_checked.append("Scoring and the right to write, since no date is left to score.")
    result.not_checked = [*dict.fromkeys(result.not_checked), *_open_outcomes(project, period)]
    return result


def _predicted_mean(project: Project, bundle: Bundle, checked: Checked) -> dict[str, float]:
    means = ", ".join(f"avg({quote(name)})" for name in bundle.classes.columns("probability"))
    (row,) = project.session.rows(f"select {means} from ({checked.staged.select()})")
    return dict(zip(bundle.classes.output_names, row.values(), strict=True))


def _class_shares(bundle: Bundle, checked: Checked) -> dict[str, float]:
    *shares, uncertain = (np.asarray(checked.tally.assigned) / checked.tally.n_rows).tolist()
    by_class = dict(zip(bundle.classes.names, shares, strict=True))
    return by_class | ({"(uncertain)": uncertain} if uncertain else {})


def _open_outcomes(project: Project, period: Period) -> list[str]:
    """Require the columns of the labels or events, and return what that leaves unchecked."""
    settings, session = project.settings, project.session
    if not settings.has_outcomes:
        return []
    setting, column = ("events", "event_date") if settings.events else ("labels", "label")
    query = Query.of(settings, setting)
    matured = min(period.last, period.as_of - timedelta(settings.horizon_days or 0))

    def require_columns() -> None:
        rows = query.open(
            session, {"score_date": matured, "as_of": period.as_of}, is_one_date=not settings.events
        )
        for name in (*key_columns(settings)[0], column):
            rows.require(name)

    try:
        session.retrying(require_columns, f"read {query.name}")
    except NoRows:
        return [f"The {setting}, of which there are none for {matured}."]
    return [f"The values of the {setting}. Their columns are right."]
