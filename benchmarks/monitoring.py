"""What monitoring and a long history cost, and the other commands. All are whole processes."""

import os
import shutil
import sys
from datetime import date, timedelta

import duckdb

from benchmarks.workloads import CACHE, WORKLOADS, print_table, truerate_command

LABELS = {
    "Every row, in another order": "from rows",
    "98% of the rows": "from rows where id % 50 > 0",
    "Only the positives": "from rows where label = 1",
}


def large_date():
    folder, table = WORKLOADS["binary"].project(10_000_000), []
    score, _ = truerate_command("score", cwd=folder, repeats=3)
    for name, select in LABELS.items():
        rows = f"(select id, label from '{folder}/rows.parquet' order by hash(id))"
        duckdb.sql(f"copy ({select.replace('rows', rows)}) to '{folder}/labels.parquet'")
        env = os.environ | {"TRUERATE_LABELS": "labels.parquet", "TRUERATE_HORIZON_DAYS": "0"}
        env |= {"TRUERATE_UNLABELLED": "0"} if "positives" in name else {}
        seconds, peak = truerate_command(
            "monitor", "--date", date.today(), "--replace", cwd=folder, env=env, repeats=3
        )
        table.append(
            (name, f"{seconds:.2f} s, {peak:.0f} MB", f"{seconds / score:.2f} of {score:.2f} s")
        )
    print_table(("Labels for 10M rows", "`monitor`", "Against `score`"), table)


def history():
    workload, first, folder = WORKLOADS["binary"], date(2022, 1, 1), CACHE / "history"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(workload.project(1_000), folder)
    (folder / "day.sql").write_text(
        "select *, id % 3 as region from 'rows.parquet' where $score_date is not null"
    )
    settings = (
        "features = 'day.sql'\nlabels = 'day.sql'\nid = 'id'\nsegments = 'region'\nhorizon_days = 1"
    )
    (folder / "truerate.toml").write_text(settings)

    def seconds(*arguments):
        return truerate_command(*arguments, cwd=folder)[0]

    def backfill(n_days):
        last = first + timedelta(n_days - 1)
        return seconds("run", "--from", first, "--to", last, "--as-of", last)

    def night(after):
        return min(
            seconds("run", "--date", d, "--as-of", d)
            for n in range(5)
            for d in [first + timedelta(after + n)]
        )

    backfill(30)
    early, _, year = night(30), backfill(365), backfill(730)
    late = night(730)
    duckdb.from_arrow(workload.table(1_000_000)).to_parquet(str(folder / "labelled.parquet"))
    data = "--data", "labelled.parquet"
    print_table(
        ("Command", "Time"),
        [
            ("A night after 730 dates", f"{late:.2f} s: {late / early:.2f}x a night after 30"),
            ("A year's backfill, 1,000 rows a date", f"{year:.1f} s"),
            ("`report` on a year", f"{seconds('report'):.1f} s"),
            ("`import` with 1M rows", f"{seconds('import', workload.model_file, *data):.1f} s"),
            ("`evaluate` on 1M rows", f"{seconds('evaluate', *data):.1f} s"),
            ("`train` on 1M rows", f"{seconds('train', *data):.1f} s"),
        ],
    )


if __name__ == "__main__":
    for part in (large_date, history):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
