"""The report's tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from truerate.challenging.comparing import VersionComparison
from truerate.challenging.figures import Metrics
from truerate.report.formats import (
    Figure,
    Remark,
    amount,
    count,
    decimal,
    percent,
    period,
    points,
    segment_value,
)
from truerate.report.history.breakdowns import Breakdown
from truerate.report.history.days import Day
from truerate.report.history.episodes import Episode
from truerate.report.pages.names import Names
from truerate.report.tables import Table
from truerate.warehouse.session import Row

MOST_FEATURES = 8
MOST_ROWS = 500  # in one table, to keep the page small


@dataclass(frozen=True)
class Tables:
    names: Names

    def classes(self, lately: Breakdown) -> Table:
        rows = [lately.classes[name] for name in self.names.classes if name in lately.classes]
        return Table(
            f"Each class, {period(lately.first, lately.last)}",
            ("class", "rows", "predicted", "actual", "gap", "log loss", "AUC"),
            [
                (row["class"], *_rates(row), decimal(row["log_loss"]), decimal(row["auc"]))
                for row in rows
            ],
        )

    def segments(self, breakdown: Breakdown, episodes: Sequence[Episode]) -> Table:
        """An alert is shown as open only if it still is."""
        still_open = {
            (each.class_name, each.segment, each.segment_value)
            for each in episodes
            if each.is_open and each.first <= breakdown.last
        }
        rows = [
            (
                row["segment"],
                segment_value(row["segment_value"]),
                row["class"],
                *_rates(row),
                "open" * ((row["class"], row["segment"], row["segment_value"]) in still_open),
            )
            for row in breakdown.segments
        ]
        header = ("segment", "value", "class", "rows", "predicted", "actual", "gap", "alert")
        return self._table("Segments with the surest gaps", header, rows, "query worst_segments")

    def features(self, breakdown: Breakdown) -> Table:
        rows = [
            (
                row["feature"],
                row["class"],
                _effect(row),
                amount(row["usual_mean"]),
                amount(row["mean"]),
                percent(row["null_share"]),
                decimal(row["psi"], 2),
            )
            for row in breakdown.features
        ]
        header = ("feature", "class", "effect", "usual mean", "mean", "missing", "PSI")
        if any(row["effect_unit"] for row in breakdown.features):
            title = "Features that moved the score most"
        elif any(row["psi"] is not None for row in breakdown.features):
            title = "Features that drifted most"
        else:
            title = "Features, with no reference to compare them with"
        return self._table(title, header, rows, "query drift", most=MOST_FEATURES)

    def segment_alerts(self, episodes: Sequence[Episode]) -> Table:
        rows = [
            (
                each.segment,
                segment_value(each.segment_value),
                each.class_name,
                ending(each),
                period(each.first, each.last),
                percent(each.predicted_mean),
                percent(each.actual_rate),
            )
            for each in episodes
            if each.segment
        ]
        n_open = sum(each.is_open for each in episodes if each.segment)
        header = ("segment", "value", "class", "alert", "dates", "predicted at opening", "actual")
        title = f"Segment alerts: {n_open:,} open, {len(rows) - n_open:,} over"
        return self._table(title, header, rows, "query 'from alerts'")

    def estimates(self, days: Sequence[Day]) -> Table:
        rows = [
            (
                each.day,
                percent(each.predicted),
                percent(each.estimate),
                Figure(f"{percent(each.estimate_low)} to {percent(each.estimate_high)}"),
            )
            for each in reversed(days)
        ]
        header = ("date", "predicted", "estimate", "90% interval")
        title = "Where each open date will probably end, by its events so far"
        return self._table(title, header, rows, "query latest_estimates")

    def challenger(self, comparison: VersionComparison) -> Table:
        def cells(metrics: Metrics) -> tuple[object, ...]:
            lift = metrics.lift and Figure(f"{metrics.lift:.1f}x")
            losses = decimal(metrics.log_loss, 4), decimal(metrics.auc)
            return percent(metrics.predicted_mean), *losses, lift

        rows = [
            (each.class_name, scores, percent(each.actual_rate), *cells(metrics))
            for each in comparison.performance
            if each.segment is None
            for scores, metrics in (("published", each.published), ("challenger", each.challenger))
        ]
        header = ("class", "scores", "actual", "predicted", "log loss", "AUC", "top-tenth lift")
        title = f"On the same {comparison.n_labelled:,} rows with outcomes"
        return self._table(title, header, rows, f"compare {comparison.version}")

    def runs(self, runs: Sequence[Row]) -> Table:
        header = ("started (UTC)", "step", "date", "outcome", "rows", "version", "note")
        rows = [tuple((row | {"n_rows": count(row["n_rows"])}).values()) for row in runs]
        return self._table("Latest runs", header, rows, "query 'from runs'")

    def _table(
        self,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[object]],
        command: str,
        most: int = MOST_ROWS,
    ) -> Table:
        """Leave out the columns that say nothing, and say if rows are left out."""
        columns = [
            n
            for n, name in enumerate(header)
            if any(row[n] for row in rows) and not (name == "class" and self.names.is_binary)
        ]
        note = f"These are {most:,} of {len(rows):,}. `truerate {command}` has them all."
        return Table(
            title,
            [header[n] for n in columns],
            [[row[n] for n in columns] for row in rows[:most]],
            note if len(rows) > most else "",
        )


def ending(episode: Episode) -> str:
    if episode.is_open:
        return "open"
    return f"cleared {episode.cleared_on}" if episode.cleared_on else Remark("model replaced")


def _rates(row: Row) -> tuple[object, ...]:
    gap = points(row["gap"], at=row["predicted"])
    return count(row["n_rows"]), percent(row["predicted"]), percent(row["actual"]), gap


def _effect(row: Row) -> Figure | None:
    if row["effect"] is None or row["effect_unit"] == "probability":
        return points(row["effect"])
    return Figure(f"{row['effect']:+z.2f} log-odds")
