"""Score one date, check it, and publish it whole or not at all."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from truerate.bundle.bundle import Bundle
from truerate.bundle.details import Details
from truerate.columns.keys import key_columns
from truerate.errors import DataError, NoRows, listing
from truerate.project import Project
from truerate.scoring.histograms import histogram_rows, profile_of
from truerate.scoring.rewrites import check_rerun
from truerate.scoring.signals import read_recent, signals
from truerate.scoring.staging import Job, Part, stage
from truerate.scoring.tally import Tally, broken_feeds, measure_drift
from truerate.warehouse.destinations.destination import Staged
from truerate.warehouse.ids import repeated_ids
from truerate.warehouse.output.runs import Run, recorded

log = logging.getLogger(__name__)

Stager = Callable[[Project, Job, Bundle, Path], list[Part | None]]


@dataclass(frozen=True)
class Night:
    """A date that was scored and published."""

    score_date: date
    n_rows: int
    model_version: str
    scored_by: str
    run_id: str
    warnings: list[str]


def stage_here(project: Project, job: Job, bundle: Bundle, scratch: Path) -> list[Part | None]:
    def attempt() -> Part | None:
        return stage(project, job, bundle, scratch / "scores.part")

    return [project.session.retrying(attempt, f"score {job.query.name}")]


def score_night(project: Project, job: Job, bundle: Bundle, stager: Stager) -> Night:
    day, version, model = job.day, bundle.version, bundle.model
    run = Run(
        "score",
        job.run_id,
        model_version=version,
        scored_by=model.scored_by,
        query_hash=job.query.digest,
    )
    with (
        recorded(project.output, run, day),
        project.session.scope("stage scores"),
        project.output.staging() as scratch,
    ):
        if reason := model.fallback_reason:
            run.warn(f"{model.scored_by} scores this model, slowly, because {reason}.")
        parts, tally = list(filter(None, stager(project, job, bundle, scratch))), Tally()
        if not parts:
            raise NoRows(f"{job.query.name} has no rows for {day}. Check that they have arrived.")
        for part in parts:
            tally.add(part.tally)
        staged = Staged(
            tuple(part.file for part in parts), parts[0].schema, scratch, project.session.patience
        )
        details, profile = _checked(project, job, bundle, staged, tally), profile_of(bundle, tally)
        details = replace(details, is_dated=parts[0].is_dated, profile=profile)
        found = signals(bundle, details, read_recent(project.output, day))
        details = replace(details, signals=tuple(f"{day}: {signal}" for signal in found))
        for signal in details.signals:
            run.warn(signal)

        # `scores` is the commit point. What goes before it lets `monitor` finish after a crash.
        project.output.append(
            "run_details", day, [{"run_id": run.run_id, "details": details.to_json()}]
        )
        project.output.append(
            "feature_histograms", day, histogram_rows(bundle, tally, profile, run.run_id)
        )
        project.output.replace("open_dates", day, [{}])
        project.output.publish("scores", day, staged)
        # Again, in case a monitor has just closed it.
        project.output.replace("open_dates", day, [{}])
        project.output.replace("feature_drift", day, details.drift_rows(run.run_id))
        run.n_rows = tally.n_rows
    log.info("Scored %s: %s rows with %s.", day, f"{tally.n_rows:,}", version)
    return Night(day, tally.n_rows, version, model.scored_by, run.run_id, run.warnings)


def _checked(project: Project, job: Job, bundle: Bundle, staged: Staged, tally: Tally) -> Details:
    """Return the night's details, or stop with every reason why it must not be published."""
    ids, segments = key_columns(job.settings)
    drift = measure_drift(bundle, tally)
    problems = [
        f"The id column {name} is NULL in {count:,} rows. Filter them out, or choose another id."
        for name, count in tally.null_ids.items()
    ]
    repeated = project.session.retrying(
        lambda: repeated_ids(project.session, staged.select(), ids, tally.n_rows), "check the ids"
    )
    if repeated:
        shown = listing("/".join(map(str, row.values())) for row in repeated)
        problems.append(
            f"Some values of {'/'.join(ids)} are repeated, such as {shown}. Look for a join that "
            "doubles rows, or add a column to id."
        )
    problems += broken_feeds(bundle, drift, tally.n_rows, job.settings.allow_broken)
    if problems:
        raise DataError("\n".join([f"Nothing was published for {job.day}.", *problems]))
    check_rerun(project, job.day, staged, job.rerun, ids=ids)
    manifest = bundle.manifest
    return Details(
        bundle.version,
        manifest.model.id,
        manifest.classes,
        manifest.model.link,
        ids,
        segments,
        tally.n_rows,
        manifest.fitted_on,
        manifest.reference.days if manifest.reference else {},
        manifest.frozen,
        tuple(drift),
        job.settings.monitored,
        timing=manifest.timing,
    )
