"""Score one date, check it, and publish it whole or not at all."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from truerate.bundle.bundle import Bundle
from truerate.bundle.details import Details, Profile
from truerate.columns.keys import key_columns
from truerate.errors import DataError, NoRows, listing
from truerate.explaining.reasons import check_reason_texts
from truerate.project import Project
from truerate.scoring.challengers import Challengers, ShadowNight, Stager
from truerate.scoring.histograms import histogram_rows, profile_of
from truerate.scoring.rewrites import check_rerun
from truerate.scoring.signals import read_recent, signals
from truerate.scoring.staging import Job, Part, stage
from truerate.scoring.tally import Tally, broken_feeds, measure_drift
from truerate.warehouse.destinations.destination import Staged
from truerate.warehouse.ids import repeated_ids
from truerate.warehouse.output.runs import Run, recorded

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    """A date that was scored and published."""

    score_date: date
    n_rows: int
    model_version: str
    scored_by: str
    run_id: str
    warnings: list[str]
    shadows: list[str] = field(default_factory=list)  # the versions written to `shadow_scores`


@dataclass(frozen=True)
class Checked:
    """A date's scores that are fit to publish."""

    staged: Staged
    tally: Tally
    details: Details
    profile: Profile


def stage_here(
    project: Project, job: Job, bundles: Sequence[Bundle], scratch: Path
) -> list[Part | None]:
    def attempt() -> Part | None:
        return stage(project, job, bundles, scratch)

    return [project.session.retrying(attempt, f"score {job.query.name}")]


def score_night(
    project: Project, job: Job, bundle: Bundle, challengers: Challengers, stager: Stager
) -> Night:
    day, version, model = job.day, bundle.version, bundle.model
    run = Run(
        "score",
        job.run_id,
        model_version=version,
        scored_by=model.scored_by,
        query_hash=job.query.digest,
    )
    with ExitStack() as staging:  # it outlasts the run's record, for the shadows
        with recorded(project.output, run, day), project.session.explaining("stage scores"):
            staging.enter_context(project.session.scope("stage scores"))
            scratch = staging.enter_context(project.output.staging())
            shadows = ShadowNight(project, job, bundle, challengers)
            for warning in model_warnings(job, bundle):
                run.warn(warning)
            night = check_night(project, job, bundle, shadows.stage(stager, scratch), scratch)
            for signal in night.details.signals:
                run.warn(signal)
            _publish(project, job, bundle, night)
            run.n_rows = n_rows = night.tally.n_rows
        log.info("Scored %s: %s rows with %s.", day, f"{n_rows:,}", version)
        shadows.write(stager, scratch, project.output.publish)
    warnings = run.warnings + shadows.warnings
    return Night(day, n_rows, version, model.scored_by, run.run_id, warnings, shadows.versions)


def model_warnings(job: Job, bundle: Bundle) -> list[str]:
    model, warnings = bundle.model, []
    if reason := model.fallback_reason:
        warnings.append(f"{model.scored_by} scores this model, slowly, because {reason}.")
    if job.settings.reasons:
        warnings += check_reason_texts(bundle, job.settings.reason_texts)
    return warnings


def _publish(project: Project, job: Job, bundle: Bundle, night: Checked) -> None:
    """`scores` is the commit point. What goes before it lets `monitor` finish after a crash."""
    output, day, run_id = project.output, job.day, job.run_id
    output.append("run_details", day, [{"run_id": run_id, "details": night.details.to_json()}])
    histograms = histogram_rows(bundle, night.tally, night.profile, run_id)
    output.append("feature_histograms", day, histograms)
    output.replace("open_dates", day, [{}])
    output.publish("scores", day, night.staged)
    output.replace("open_dates", day, [{}])  # again, in case a monitor has just closed it
    output.replace("feature_drift", day, night.details.drift_rows(run_id))


def gather(project: Project, job: Job, parts: list[Part], scratch: Path) -> tuple[Staged, Tally]:
    if not parts:
        raise NoRows(f"{job.query.name} has no rows for {job.day}. Check that they have arrived.")
    files, tally = tuple(part.file for part in parts), Tally()
    for part in parts:
        tally.add(part.tally)
    return Staged(files, parts[0].schema, scratch, project.session.patience), tally


def check_night(
    project: Project, job: Job, bundle: Bundle, parts: list[Part], scratch: Path
) -> Checked:
    """Check a whole date. It only reads the output."""
    staged, tally = gather(project, job, parts, scratch)
    details, profile = _checked(project, job, bundle, staged, tally), profile_of(bundle, tally)
    details = replace(details, is_dated=parts[0].is_dated, profile=profile)
    found = signals(bundle, details, read_recent(project.output, job.day))
    details = replace(details, signals=tuple(f"{job.day}: {signal}" for signal in found))
    return Checked(staged, tally, details, profile)


def id_problems(project: Project, staged: Staged, tally: Tally) -> list[str]:
    ids, _ = key_columns(project.settings)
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
    return problems


def _checked(project: Project, job: Job, bundle: Bundle, staged: Staged, tally: Tally) -> Details:
    """Return the night's details, or stop with every reason why it must not be published."""
    ids, segments = key_columns(job.settings)
    drift = measure_drift(bundle, tally)
    problems = id_problems(project, staged, tally)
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
