"""Delete the scores of old dates that monitoring has finished with."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from truerate.progress import track
from truerate.warehouse.destinations.parquet import date_folder
from truerate.warehouse.location import Kind
from truerate.warehouse.output.output import Output
from truerate.warehouse.output.ownership import require_own_tables
from truerate.warehouse.output.tables import SCORE_TABLES
from truerate.warehouse.stores.folders import open_folder

HISTOGRAMS = "feature_histograms"
_OPEN = "not settled: monitoring still needs the scores"


@dataclass(frozen=True)
class PrunedDate:
    score_date: date
    n_scores: int
    n_shadow_scores: int


@dataclass(frozen=True)
class Pruning:
    before: date
    dates: list[PrunedDate]  # that are to go, or that went
    kept: dict[date, str]  # the earlier dates that stay, and why
    is_deleted: bool = False


def plan_pruning(output: Output, before: date) -> Pruning:
    require_own_tables(output, (*SCORE_TABLES, HISTOGRAMS, "runs", "open_dates"))
    scores, shadows = (_rows_by_date(output, table, before) for table in SCORE_TABLES)
    open_dates = {row["score_date"] for row in output.rows("open_dates")}
    settings, latest = output.session.settings, output.last_date("scores")
    caught_up_from = settings.today() - timedelta(settings.catch_up_days)
    dates, kept = [], {}
    for day in sorted({*scores, *shadows}):
        if day == latest:
            kept[day] = "the latest scored date"
        elif day in open_dates:
            kept[day] = _OPEN
        elif day >= caught_up_from:
            kept[day] = "within catch_up_days: the next run would score it again"
        else:
            dates.append(PrunedDate(day, scores.get(day, 0), shadows.get(day, 0)))
    return Pruning(before, dates, kept)


def carry_out(output: Output, plan: Pruning) -> Pruning:
    """Delete what was planned. A date's scores go last, so a repeat finds what a kill has left."""
    deleted, kept = [], dict(plan.kept)
    with track("Pruning", len(plan.dates)) as advance:
        for each in plan.dates:
            day = each.score_date
            output.look_again("open_dates", day)
            if output.first_row("open_dates", day):  # it was scored again since the plan
                kept[day] = _OPEN
            else:
                _drop_other_attempts(output, day)
                if each.n_shadow_scores:
                    output.delete("shadow_scores", day)
                if each.n_scores:
                    output.delete("scores", day)
                deleted.append(each)
            advance(1)
    return replace(plan, dates=deleted, kept=kept, is_deleted=True)


def _rows_by_date(output: Output, table: str, before: date) -> dict[date, int]:
    def count() -> dict[date, int]:
        if not (select := output.read(table, None, before - timedelta(1), needed=["score_date"])):
            return {}
        rows = output.session.rows(f"select score_date, count(*) as n from ({select}) group by 1")
        return {row["score_date"]: row["n"] for row in rows}

    return output.session.retrying(count, f"read {table}") if before > date.min else {}


def _drop_other_attempts(output: Output, day: date) -> None:
    """Keep only the histograms of the attempt that stands. Those are never absent meanwhile."""
    if not (standing := output.first_row("feature_drift", day)):
        return
    rows, run_id = output.table(HISTOGRAMS, day), standing["run_id"]
    kept = rows.filter(pc.field("run_id") == run_id)
    if kept.num_rows == rows.num_rows:
        return
    if output.location.kind is Kind.FILES:
        output.session.retrying(lambda: _delete_files(output, day, run_id), f"prune {HISTOGRAMS}")
    else:
        output.replace(HISTOGRAMS, day, kept)


def _delete_files(output: Output, day: date, standing_run: str) -> None:
    """In a Parquet folder each attempt appended a file, which `replace` would leave in place."""
    files = open_folder(output.location.address, output.session.patience)
    folder = date_folder(HISTOGRAMS, day)
    for path in (f"{folder}/{name}" for name in files.names(folder) if name.endswith(".parquet")):
        if content := files.read(path):
            runs = pq.ParquetFile(pa.BufferReader(content)).read(["run_id"])["run_id"].to_pylist()
            if runs and standing_run not in runs:
                files.delete_file(path)
