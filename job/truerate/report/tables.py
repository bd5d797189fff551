"""Results as tables of text, which the terminal and the pages both show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from truerate.report.formats import Figure

if TYPE_CHECKING:
    from truerate.explaining.importance import Importance


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""  # what a column means, or what was left out

    @staticmethod
    def of(title: str, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> Table:
        rows = list(rows)
        columns = columns or list(rows[0] if rows else ())
        return Table(title, columns, [[row[name] for name in columns] for row in rows])

    @property
    def numeric_columns(self) -> set[int]:
        cells = (each for row in self.rows for each in enumerate(row))
        return {column for column, value in cells if type(value) in (int, float, Figure)}


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 1000 and not 0 < abs(value) < 1e-4 else f"{value:.6g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "" if value is None else str(value)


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
