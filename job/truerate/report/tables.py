"""Results as tables of text, which the terminal and the pages both show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truerate.explaining.importance import Importance
    from truerate.training.evaluation import Evaluation

_METRICS = {
    "auc": "AUC",
    "ks": "KS",
    "brier": "Brier",
    "log_loss": "Log loss",
    "ece": "ECE",
    "accuracy": "Accuracy",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "uncertain_share": "Left uncertain",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @staticmethod
    def of(title: str, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> Table:
        rows = list(rows)
        columns = columns or list(rows[0] if rows else ())
        return Table(title, columns, [[row[name] for name in columns] for row in rows])

    def is_numeric(self, column: int) -> bool:
        return any(type(row[column]) in (int, float) for row in self.rows)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1000 and not 0 < abs(value) < 1e-4 else f"{value:.6g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "" if value is None else str(value)


def evaluation_tables(evaluation: Evaluation) -> list[Table]:
    before, after, names = evaluation.before, evaluation.after, evaluation.classes
    metrics = [
        (title, getattr(before, name), getattr(after, name)) for name, title in _METRICS.items()
    ]
    pairs = list(zip(names, before.by_class, after.by_class, strict=True))
    tables = [
        Table(
            f"{evaluation.n_rows:,} rows, before and after calibration ({evaluation.method})",
            ("", "before", "after"),
            metrics,
        ),
        Table(
            "Predicted mean against actual rate",
            ("class", "before", "after", "actual"),
            [
                (name, old.predicted_mean, new.predicted_mean, new.actual_rate)
                for name, old, new in pairs
            ],
        ),
        Table(
            "The bin with the largest gap (actual minus predicted)",
            ("class", "bin before", "gap", "bin after", "gap"),
            [
                (name, *(x for b in (old.worst_bin, new.worst_bin) for x in (_span(b.low), b.gap)))
                for name, old, new in (pairs[code] for code in evaluation.outputs)
            ],
        ),
        Table(
            f"Assigned classes: by argmax before, and by {evaluation.rule} after",
            ("class", "precision before", "recall before", "precision", "recall", "F1"),
            [
                (name, old.precision, old.recall, new.precision, new.recall, new.f1)
                for name, old, new in pairs
            ],
        ),
        Table(
            "Confusion after: actual class down, assigned class across",
            ("", *names, "uncertain"),
            [(name, *counts) for name, counts in zip(names, after.confusion, strict=True)],
        ),
    ]
    return tables + [_bins(evaluation, code) for code in evaluation.outputs[:8]]


def _span(low: float) -> str:
    return f"{low:.2f}-{low + 0.05:.2f}"


def _bins(evaluation: Evaluation, code: int) -> Table:
    stages = [
        {
            each.low: (each.count, each.predicted_mean, each.actual_rate, each.gap)
            for each in scores.by_class[code].bins
        }
        for scores in (evaluation.before, evaluation.after)
    ]
    return Table(
        f"Class {evaluation.classes[code]} by bin: before calibration, and after",
        ("bin", *("rows", "predicted", "actual", "gap") * 2),
        [
            (_span(low), *(value for stage in stages for value in stage.get(low, [None] * 4)))
            for low in sorted({*stages[0], *stages[1]})
        ],
    )


def importance_tables(importances: Sequence[Importance], most: int) -> list[Table]:
    return [
        Table(
            "Feature importance" if name is None else f"Feature importance for class {name}",
            ("feature", "splits", "gain", "mean |SHAP|"),
            [
                (i.feature, i.splits, i.gain and round(i.gain), i.mean_abs_shap)
                for i in importances
                if i.class_name == name
            ][:most],
        )
        for name in dict.fromkeys(each.class_name for each in importances)
    ]
