"""`score --shadow`: one version's scores of any dates, into `shadow_scores` and nowhere else."""

import logging
from dataclasses import replace as changed

from truerate.bundle.bundle import Bundle
from truerate.columns.keys import key_columns
from truerate.errors import DataError
from truerate.project import Project
from truerate.scoring.challengers import Challengers, Stager, feed_warnings, require_classes
from truerate.scoring.dates import Period, Plan, Scored, require_dated, score_plan
from truerate.scoring.night import Night, gather, id_problems
from truerate.scoring.same_project import last_night, require_same_project
from truerate.scoring.staging import Job
from truerate.warehouse.output.ownership import require_own_tables
from truerate.warehouse.output.runs import new_run_id
from truerate.warehouse.queries.query import Query

log = logging.getLogger(__name__)


def score_shadow(project: Project, period: Period, version: str, *, replace: bool) -> Scored:
    """The project's settings must ask for no reasons, since shadows have none."""
    settings, output = project.settings, project.output
    query, bundle = Query.of(settings, "features"), project.store.load_unchecked(version)
    key_columns(settings)  # to refuse wrong ones before any work
    require_own_tables(output, ["shadow_scores", "run_details"])
    require_same_project(project, version=version)
    if last := last_night(project):
        require_classes(bundle, last.classes)
    if period.is_range or period.first < period.as_of:
        require_dated(project, query, period, instead="name the version in challengers")

    days, scored = period.days(settings.due), Scored()
    if period.is_range and not replace:
        shadowed = output.shadowed(period.first, period.last)
        scored.already_scored = [day for day in days if (day, bundle.version) in shadowed]
    if skipped := scored.already_scored:
        log.info("Skipping %d scored dates. --replace scores them again.", len(skipped))
    types = output.columns("shadow_scores") or output.columns("scores") or {}
    jobs = [
        (Job(settings, query, day, period.as_of, new_run_id(), stored_types=types), bundle.version)
        for day in days
        if day not in skipped
    ]
    return score_plan(project, Plan(query, period, jobs, scored), _score_date, Challengers())


def _score_date(
    project: Project, job: Job, bundle: Bundle, _: Challengers, stager: Stager
) -> Night:
    day, version = job.day, bundle.version
    with project.session.scope("stage scores"), project.output.staging() as scratch:
        parts = list(filter(None, stager(project, job, [bundle], scratch)))
        staged, tally = gather(project, job, parts, scratch)
        if problems := id_problems(project, staged, tally):
            raise DataError("\n".join([f"No shadow scores were written for {day}.", *problems]))
        project.output.publish("shadow_scores", day, changed(staged, version=version))
    warnings = list(feed_warnings(job, bundle, tally))
    for warning in warnings:
        log.warning("%s", warning)
    log.info("Scored %s in shadow: %s rows with %s.", day, f"{tally.n_rows:,}", version)
    scored_by = bundle.model.scored_by
    return Night(day, tally.n_rows, version, scored_by, job.run_id, warnings, [version])
