"""Write: the night's results, in an order that a crash cannot spoil.

Events go first, then a date's daily rows, and last its marker in `open_dates`. Until the marker
changes, the next run does that date again.
"""

from collections.abc import Mapping
from datetime import date
from functools import partial
from itertools import groupby

from truerate.monitoring.alerts.episodes import Episodes, Kind
from truerate.monitoring.alerts.judging import Judgement
from truerate.monitoring.date_states import Calendar, DateState, Marker, Plan
from truerate.monitoring.figures import Figures, Summary, overall_rows
from truerate.monitoring.labels import Published
from truerate.monitoring.measuring import Measurement, Visits
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row

_SETTLED = Marker(DateState.SETTLED)


def close_finished_dates(
    output: Output, plan: Plan, visits: Visits, stored: Mapping[date, Summary], calendar: Calendar
) -> None:
    """Drop the markers of dates that have no new figures, and will get none."""
    for day in visits.unpublished:
        _mark(output, day, _SETTLED, run_id=None)
    waiting = {day: marker.run_id for day, marker in plan.waiting.items()}
    for day, run_id in (waiting | visits.kept).items():
        if day in stored and calendar.is_settled(day, is_labelled=stored[day].is_labelled):
            _mark(output, day, _SETTLED, run_id=run_id)


def write_results(
    output: Output,
    measured: Mapping[date, Measurement],
    judgement: Judgement,
    rate_episodes: Episodes,
    calendar: Calendar,
) -> list[Row]:
    """Write the events and the dates that changed. Return the measured dates' overall rows."""
    for kind in Kind:
        for day, events in groupby(judgement.events_of(kind), key=lambda event: event.score_date):
            output.append(kind.table, day, [event.as_row() for event in events])
    written = []
    for day in sorted({*measured, *judgement.days}):
        if measurement := measured.get(day):
            figures = measurement.figures()
        else:  # judged again because an earlier date was restated, so only statuses can change
            figures = Figures(output.table("monitoring", day), is_mature=True, is_in_sample=False)
        rows = figures.with_statuses(partial(rate_episodes.open_on, day))
        output.replace("monitoring", day, rows)
        if measurement:
            _finish_date(output, day, measurement, calendar)
            written += [{"score_date": day} | row for row in overall_rows(rows).to_pylist()]
    return written


def _finish_date(output: Output, day: date, measurement: Measurement, calendar: Calendar) -> None:
    run_id = measurement.marker.run_id
    output.replace("reliability", day, measurement.reliability.load())
    output.replace("deciles", day, measurement.deciles.load())
    # Scoring writes `feature_drift` after it publishes, and may have crashed in between.
    drift = output.first_row("feature_drift", day) or {}
    if drift.get("run_id") != run_id and (now := Published.find(output, day)):
        output.replace("feature_drift", day, now.details.drift_rows(now.run_id))
    is_settled = calendar.is_settled(day, is_labelled=measurement.summary.is_labelled)
    _mark(output, day, _SETTLED if is_settled else measurement.marker, run_id=run_id)


def _mark(output: Output, day: date, marker: Marker, *, run_id: str | None) -> None:
    """Write a marker that is true of the scores of `run_id`, or of a date without scores.

    Another run may publish the date meanwhile, and it marks the date after it publishes. So either
    its marker lands after this one, or the look at the scores below finds its run.
    """
    output.replace("open_dates", day, marker.as_rows())
    output.look_again("scores", day)
    if (stamp.run_id if (stamp := output.stamp(day)) else None) != run_id:
        output.replace("open_dates", day, Marker(DateState.UNMEASURED).as_rows())
