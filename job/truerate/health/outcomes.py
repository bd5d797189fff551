"""What the latest mature dates say: whether labels come, and what the first calibrator would do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import groupby

from truerate.calibration.metrics import log_odds_of
from truerate.health.findings import Finding, Kind, Rates, some_dates
from truerate.monitoring.statuses import JUDGED
from truerate.project import Project
from truerate.settings import Settings
from truerate.warehouse.session import Row

GRACE_DAYS = 2  # for labels that land after the night's run, or only on weekdays
RECENT_DAYS, SEARCH_DAYS = 14, 400

_COLUMNS = (
    "score_date", "class", "model_id", "status",
    "n_labelled", "predicted_mean_labelled", "frozen_mean", "actual_rate",
)  # fmt: skip


def last_overdue(settings: Settings, as_of: date) -> date:
    """Return the latest date that is overdue if it has no outcomes."""
    return as_of - timedelta(settings.days_to_mature + GRACE_DAYS + 1)


@dataclass(frozen=True)
class Outcomes:
    settings: Settings
    as_of: date
    mature: set[date]  # recent scored dates that should have their outcomes
    labelled: list[Row]  # their overall rows of `monitoring` that do, in order

    def judged(self, model_id: str) -> list[Row]:
        """Return the rows that are evidence about a model."""
        return [r for r in self.labelled if r["model_id"] == model_id and r["status"] in JUDGED]

    def latest_rates(self, model_id: str) -> list[Rates]:
        rows = self.judged(model_id)
        return [
            Rates(
                row["score_date"], row["class"], row["predicted_mean_labelled"], row["actual_rate"]
            )
            for row in rows
            if row["score_date"] == rows[-1]["score_date"]
        ]

    def overdue(self) -> Iterator[Finding]:
        """A date counts until a later one has labels, and then until its own are given up on."""
        labelled = {row["score_date"] for row in self.labelled}
        given_up = self.as_of - timedelta(
            self.settings.days_to_mature + self.settings.restatement_days
        )
        after = min(max(labelled, default=date.min), given_up)
        last = last_overdue(self.settings, self.as_of)
        if days := sorted(day for day in self.mature - labelled if after < day <= last):
            yield Finding(
                Kind.LABELS,
                f"Outcomes are overdue for {some_dates(days)}, so the model is not being checked. "
                + self._remedy(),
            )

    def _remedy(self) -> str:
        whose = "monitored ids" if self.settings.monitored else "ids"
        if self.settings.events:
            return (
                "See that events still arrive, that they cover each date's whole horizon and name "
                f"its {whose}, and that `truerate run` or `monitor` runs. If they always come this "
                "late, raise event_lag_days."
            )
        return (
            f"See that labels has rows for {self.settings.min_coverage:.0%} of each date's "
            f"{whose}, and that `truerate run` or `monitor` runs. If they always come this "
            "late, raise horizon_days."
        )

    def first_calibrator(self, model_id: str) -> Iterator[tuple[Finding, bool]]:
        """Yield, by class, how far the calibrator from before any recalibration is off.

        With it comes whether that is beyond the tolerance, by two standard errors of sampling.
        """
        rows = sorted(self.judged(model_id), key=lambda row: row["class"])
        for name, group in groupby(rows, key=lambda row: row["class"]):
            own = list(group)[-RECENT_DAYS:]
            n_rows = sum(row["n_labelled"] for row in own)
            first, now, actual = (
                sum(row["n_labelled"] * row[column] for row in own) / n_rows
                for column in ("frozen_mean", "predicted_mean_labelled", "actual_rate")
            )
            sentence = (
                f"Without recalibration the model would have predicted {first:.1%} for class "
                f"{name} from {own[0]['score_date']} to {own[-1]['score_date']}. It predicted "
                f"{now:.1%}, and {actual:.1%} happened."
            )
            gap = log_odds_of(actual * n_rows, n_rows) - log_odds_of(first * n_rows, n_rows)
            error = 1 / math.sqrt(n_rows * first * (1 - first) + 1)  # of that gap, from sampling
            is_beyond = abs(gap) > math.log1p(self.settings.tolerance) + 2 * error
            key = f"{model_id} {name} {'under' if gap > 0 else 'over'}"
            yield Finding(Kind.DRIFT, sentence, key), is_beyond


def read_outcomes(project: Project, last_scored: date, as_of: date) -> Outcomes:
    settings, output = project.settings, project.output
    last_mature = as_of - timedelta(settings.days_to_mature)
    last = min(last_mature, last_scored)
    still_open = {row["score_date"] for row in output.rows("open_dates", None, last)}

    def overall_rows(first: date) -> list[Row]:
        needed = (*_COLUMNS, "segment")
        if not (rows := output.read("monitoring", first, last, needed=needed)):
            return []
        return project.session.rows(
            f"select {', '.join(_COLUMNS)} from ({rows}) where segment is null order by 1, 2"
        )

    for back in (RECENT_DAYS, SEARCH_DAYS):  # the short search does for daily dates
        first = min([last - timedelta(back), *still_open])
        rows = project.session.retrying(partial(overall_rows, first), "read monitoring")
        if labelled := [row for row in rows if row["actual_rate"] is not None]:
            break
    mature = still_open | {row["score_date"] for row in rows}
    return Outcomes(settings, as_of, mature, labelled)
