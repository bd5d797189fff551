"""The page of `report`. Its template has a section for each of the reader's questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from truerate.explaining.importance import Importance
from truerate.health.findings import Health
from truerate.monitoring.alerts.episodes import Kind
from truerate.report.formats import period
from truerate.report.history.breakdowns import Breakdown
from truerate.report.history.days import Day
from truerate.report.history.episodes import Episode
from truerate.report.history.history import History
from truerate.report.pages import charts
from truerate.report.pages.charts import Chart
from truerate.report.pages.history_tables import Tables, ending
from truerate.report.pages.names import Names
from truerate.report.pages.rendering import render
from truerate.report.pages.timelines import Timeline
from truerate.report.tables import importance_tables
from truerate.settings import Settings
from truerate.warehouse.session import Row

MOST_GAPS = 3  # beside the verdict
MOST_IMPORTANT = 12  # features
_OUTCOMES = charts.Key("line", "predicted", "groups of rows")


@dataclass(frozen=True)
class Gap:
    """One class over a period, beside the verdict. Without outcomes it has only a prediction."""

    class_name: str
    first: date
    last: date
    predicted: float
    actual: float | None


@dataclass(frozen=True)
class View:
    """A history, as the template asks for it."""

    history: History
    names: Names

    @property
    def episodes(self) -> list[Episode]:
        """Those of all rows, and not of a segment."""
        return [each for each in self.history.episodes if not each.segment]

    @property
    def classes(self) -> list[str]:
        """In the model's order, but those with an open alert first."""
        alerted = {each.class_name for each in self.episodes if each.is_open}
        return sorted(self.history.days, key=lambda name: name not in alerted)

    @property
    def has_dates_to_draw(self) -> bool:
        return self.history.first < self.history.last

    @property
    def estimated(self) -> list[Day]:
        """The dates that have an early estimate. Events give only one class."""
        days = self.history.days.values()
        return [each for of_class in days for each in of_class if each.estimate is not None]

    def gaps(self) -> list[Gap]:
        """Return the gaps of the open rate alerts, or else the widest of late."""
        history = self.history
        alerted = [
            _gap(breakdown, episode.class_name)
            for episode, breakdown in history.breakdowns.items()
            if episode.is_open and episode.kind is Kind.RATE
            if episode.class_name in breakdown.classes
        ]
        if alerted:
            return alerted[:MOST_GAPS]
        if lately := history.lately.classes:
            return [_gap(history.lately, max(lately, key=lambda name: abs(lately[name]["gap"])))]
        latest = {
            name: Gap(name, each.day, each.day, each.predicted, None)
            for name, days in history.days.items()
            for each in days  # in order, so that each class keeps its last
            if each.predicted is not None
        }
        return list(latest.values())

    def rates(self) -> list[Chart]:
        return [self._timeline(name).rates(self.names.heading(name)) for name in self.classes]

    def rankings(self) -> list[Chart]:
        return [
            self._timeline(name).ranking(f"{self.names.heading(name)}: AUC of each date")
            for name in self.classes
            if sum(each.auc is not None for each in self.history.days[name]) > 1
        ]

    def lifts(self) -> list[Chart]:
        lately = self.history.lately
        when = period(lately.first, lately.last)
        return [
            charts.lift(f"{self.names.heading(name)}: lift, {when}", deciles)
            for name in self.classes
            if (deciles := lately.deciles.get(name)) and deciles[0]["lift"] is not None
        ]

    def reliability(self, breakdown: Breakdown) -> list[Chart]:
        return [
            charts.reliability(f"{self.names.heading(name)}: reliability", {_OUTCOMES: curve})
            for name in self.classes
            if (curve := breakdown.curves.get(name))
        ]

    def vintages(self) -> Chart:
        return charts.vintages(self.history.vintages)

    def _timeline(self, name: str) -> Timeline:
        own = [each for each in self.episodes if each.class_name == name]
        return Timeline(self.history.days[name], self.history.step, own)


def _gap(breakdown: Breakdown, class_name: str) -> Gap:
    row = breakdown.classes[class_name]
    return Gap(class_name, breakdown.first, breakdown.last, row["predicted"], row["actual"])


def monitoring_page(
    settings: Settings,
    health: Health,
    history: History | None,
    runs: Sequence[Row],
    importances: Sequence[Importance],
) -> str:
    """Without a history, the page has only the verdict and the runs."""
    names = Names(list(history.days) if history else [], settings.label_name)
    return render(
        "report.html",
        settings,
        health=health,
        has_outcomes=settings.has_outcomes,
        history=history,
        view=history and View(history, names),
        names=names,
        tables=Tables(names),
        ending=ending,
        runs=runs,
        importances=importance_tables(importances, MOST_IMPORTANT),
    )
