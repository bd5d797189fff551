"""The monitoring half of a night, in four steps.

1. Plan (`date_states.py`): which open dates need a visit.
2. Measure (`measuring.py`): compare each one's scores with its labels.
3. Judge (`alerts/judging.py`): which episodes open and clear. With `events`, also estimate the
   dates that have not matured (`early/night.py`).
4. Write (`writing.py`).

Each step returns values for the next, and only the last changes the output.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from truerate.errors import DataError
from truerate.monitoring.alerts.episodes import Kind, read_episodes
from truerate.monitoring.alerts.judging import judge_dates
from truerate.monitoring.date_states import Calendar, Marker, Plan, plan_dates
from truerate.monitoring.early.night import Early, estimate_open_dates
from truerate.monitoring.figures import Summary
from truerate.monitoring.history import History
from truerate.monitoring.measuring import Visits, measure_dates
from truerate.monitoring.writing import close_finished_dates, write_results
from truerate.project import Project
from truerate.warehouse.output.runs import Run, recorded
from truerate.warehouse.session import Row

log = logging.getLogger(__name__)

MOST_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Monitored:
    """The public result. Its rows are plain mappings, with the columns of the output tables."""

    figures: list[Row]  # the overall rows that were written
    events: list[Row]  # tonight's openings and clearings, each with its `kind`
    open_alerts: list[Row]  # overall, for the model in use; likewise
    estimates: list[Row]  # those that were written
    warnings: list[str]


def monitor_dates(
    project: Project, asked: Sequence[date], day: date, as_of: date, *, replace: bool = False
) -> Monitored:
    """Measure the `asked` dates and all open ones. The run is recorded under `day`."""
    output, calendar, run = project.output, Calendar(project.settings, as_of), Run("monitor")
    with recorded(output, run, day), project.session.scope("monitor"):
        markers = {row["score_date"]: Marker.from_row(row) for row in output.rows("open_dates")}
        plan = plan_dates(markers, asked, calendar)

        history = History.for_verdicts_from(project, min([day, *markers, *asked]))
        visits = measure_dates(project, plan.to_visit, history.summaries, calendar, replace=replace)
        summaries = history.summaries | {d: each.summary for d, each in visits.measured.items()}

        since = min(visits.measured, default=date.max)
        stored = {kind: read_episodes(project, kind, since=since) for kind in Kind}
        judgement = judge_dates(project, history, visits, stored, calendar)
        episodes = {kind: stored[kind].including(judgement.events_of(kind)) for kind in Kind}
        early = _estimate(project, plan, visits, summaries, calendar)

        early.write(output, as_of)
        close_finished_dates(output, plan, visits, history.summaries, calendar)
        figures = write_results(output, visits.measured, judgement, episodes[Kind.RATE], calendar)
        for event in judgement.events:
            log.log(logging.INFO if event.series.segment else logging.WARNING, "%s", event.message)
        for warning in early.warnings:
            run.warn(warning)
        latest = max(summaries, default=None)

        if problems := list(dict.fromkeys(visits.problems + early.problems))[:MOST_PROBLEMS_SHOWN]:
            raise DataError("\n".join(["The scores stay published.", *problems]))
        run.n_rows = sum(each.n_series for each in visits.measured.values())
    in_use = summaries[latest].model_id if latest else ""
    still_open = [event for kind in Kind for event in episodes[kind].open_overall(in_use)]
    return Monitored(
        figures=figures,
        events=[event.as_row() for event in judgement.events],
        open_alerts=[event.as_row() for event in still_open],
        estimates=early.estimates,
        warnings=run.warnings,
    )


def _estimate(
    project: Project,
    plan: Plan,
    visits: Visits,
    summaries: Mapping[date, Summary],
    calendar: Calendar,
) -> Early:
    """A mature date that is unlabelled says nothing of when events come, and is left out."""
    measured = {day: each.marker for day, each in visits.measured.items()}
    run_ids = {
        day: marker.run_id for day, marker in (plan.waiting | measured).items()
    } | visits.kept
    run_ids = {
        day: run_id
        for day, run_id in run_ids.items()
        if not calendar.is_mature(day) or (day in summaries and summaries[day].is_labelled)
    }
    if not project.settings.events or not run_ids:
        return Early()
    return estimate_open_dates(project, run_ids, calendar.as_of, changed=measured)
