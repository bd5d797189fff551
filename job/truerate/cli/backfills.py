"""Many dates' figures in a few lines: the matured ones, and then the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Rows = Sequence[Mapping[str, Any]]

LONG_DAYS = 45  # a longer span is also shown by month


def backfill_summary(figures: Rows, events: Rows) -> Iterator[str]:
    """`figures` are overall rows of `monitoring`, and `events` are rows of the alerts."""
    by_status = defaultdict(list)
    for row in figures:
        is_matured = row["gap"] is not None and row["status"] != "pending"
        by_status["matured" if is_matured else row["status"]].append(row)
    if matured := by_status.pop("matured", None):
        yield f"Matured: {_dates(matured)}."
        yield from _rates(matured, "  ")
        days = [row["score_date"] for row in matured]
        if (max(days) - min(days)).days > LONG_DAYS:
            for month in sorted({f"{day:%Y-%m}" for day in days}):
                rows = [row for row in matured if f"{row['score_date']:%Y-%m}" == month]
                yield from _rates(rows, f"    {month} ")
        opened = [event for event in events if event["event"] == "opened"]
        n_segments = sum(bool(event["segment"]) for event in opened)
        yield f"  Alerts opened: {len(opened) - n_segments} overall, {n_segments} for segments."
    for status in sorted(by_status, key=lambda status: status == "pending"):
        yield f"{status.replace('_', ' ').capitalize()}: {_dates(by_status[status])}."


def _dates(rows: Rows) -> str:
    days = sorted({row["score_date"] for row in rows})
    return f"{len(days)} dates, {days[0]} to {days[-1]}" if days[1:] else f"1 date, {days[0]}"


def _rates(rows: Rows, prefix: str) -> Iterator[str]:
    """Each date counts by its labelled rows."""
    for name in dict.fromkeys(row["class"] for row in rows):
        alike = [row for row in rows if row["class"] == name]
        n_rows = sum(row["n_labelled"] for row in alike)
        predicted, actual = (
            sum(row[rate] * row["n_labelled"] for row in alike) / n_rows
            for rate in ("predicted_mean_labelled", "actual_rate")
        )
        rates = f"predicted {predicted:.2%}, actual {actual:.2%}"
        yield f"{prefix}class {name}: {rates}, of {n_rows:,} rows"
