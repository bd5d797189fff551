"""All that the report shows, read from the output."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from truerate.challenging.comparing import VersionComparison, compare_with_published
from truerate.errors import TruerateError
from truerate.monitoring.labels import Published
from truerate.project import Project
from truerate.report.history.breakdowns import Breakdown, break_down, by_class
from truerate.report.history.days import Calendar, Day
from truerate.report.history.episodes import Episode, read_episodes
from truerate.report.history.reading import Reader
from truerate.warehouse.output.drift import drift_start
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row

MOST_BREAKDOWNS = 24  # of episodes, since each reads its own period
CHALLENGED_DATES = 14  # with outcomes, on which a challenger is judged


@dataclass(frozen=True)
class History:
    days: dict[str, list[Day]]  # by class, in the model's order
    step: timedelta  # from one date to the next, usually
    model_version: str  # of the last date
    episodes: list[Episode]
    breakdowns: dict[Episode, Breakdown]  # of the first overall episodes
    lately: Breakdown  # the last 28 days with outcomes or, if there are none, with scores
    vintages: list[Row]
    challengers: dict[str, VersionComparison | str]  # or why there is no comparison

    @property
    def first(self) -> date:
        return next(iter(self.days.values()))[0].day

    @property
    def last(self) -> date:
        return next(iter(self.days.values()))[-1].day


def read_history(project: Project, first: date, last: date, as_of: date) -> History | None:
    """Return None if no date of the period has been monitored."""
    output, reader = project.output, Reader(project.output, first, last)
    if not (rows := reader.rows("report/days", tables=["monitoring"])):
        return None
    monitored, latest = {row["score_date"] for row in rows}, rows[-1]
    calendar = Calendar(project.settings, as_of, monitored, _unmonitored(reader, monitored))
    labelled = [row for row in rows if row["actual"] is not None]
    estimates = _estimates(reader, rows) if project.settings.events else {}

    newest = Published.find(output, calendar.scored[-1])  # unless its scores were pruned
    classes = by_class(rows)
    names = dict.fromkeys([*(newest.details.classes.output_names if newest else ()), *classes])
    episodes = read_episodes(
        output,
        first,
        last,
        model_ends={row["model_id"]: row["score_date"] for row in labelled},
        model_id=newest.details.model_id if newest else latest["model_id"],
    )
    overall = [each for each in episodes if not each.segment][:MOST_BREAKDOWNS]
    lately_ends = (labelled or rows)[-1]["score_date"]
    lately_starts = min(day for day in monitored if day >= drift_start(lately_ends))
    return History(
        days={name: calendar.days(classes[name], estimates) for name in names if name in classes},
        step=calendar.step,
        model_version=latest["model_version"],
        episodes=episodes,
        breakdowns={
            each: break_down(replace(reader, first=each.first, last=each.last), each.class_name)
            for each in overall
        },
        lately=break_down(replace(reader, first=lately_starts, last=lately_ends)),
        vintages=reader.rows("queries/vintages", tables=["run_off"]),
        challengers={
            name: _compared(project, name, last, as_of) for name in project.settings.challengers
        },
    )


def read_runs(output: Output, last_scored: date, as_of: date) -> list[Row]:
    """Return the latest attempts, with those after the last scores, which failed."""
    reader = Reader(output, drift_start(last_scored), as_of)
    return reader.rows("report/runs", tables=["runs"])


def _unmonitored(reader: Reader, monitored: Collection[date]) -> set[date]:
    """Return the dates that have scores and no figures, as when monitoring fails."""
    output = reader.output
    still_open = {row["score_date"] for row in output.rows("open_dates", reader.first, reader.last)}
    return {day for day in still_open if day not in monitored and output.stamp(day)}


def _estimates(reader: Reader, rows: Sequence[Row]) -> dict[date, Row]:
    if not (pending := [row["score_date"] for row in rows if row["actual"] is None]):
        return {}
    estimates = replace(reader, first=pending[0]).rows(
        "queries/latest_estimates", tables=["estimates", "monitoring"]
    )
    return {row["score_date"]: row for row in estimates}


def _compared(project: Project, version: str, last: date, as_of: date) -> VersionComparison | str:
    try:
        return compare_with_published(
            project, version, as_of, end=last, most_dates=CHALLENGED_DATES
        )
    except TruerateError as error:
        return str(error)
