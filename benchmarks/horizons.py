"""What a long horizon adds to a night of 1M rows with `events`. All are whole processes."""

import logging
import os
import shutil
from datetime import date, timedelta

import duckdb

import truerate
from benchmarks.workloads import CACHE, WORKLOADS, print_table, truerate_command

N_ROWS, TONIGHT = 1_000_000, date(2025, 1, 1)
RATE = 0.05  # of a date's rows, over a year
N_MATURED = 8  # dates, so that some are open to restatement
IDS = {"The same ids": "id", "New ids": f"id + {N_ROWS} * ($score_date - date '2020-01-01')"}


def events(ids, first):
    """Return a query of a steady flow of events, in order of their dates."""
    n_a_day = int(N_ROWS * RATE / (1 if "$" in ids else 365))
    scored_on = "(event_date - 1 - (hash(n, 1) % 365)::int)"
    return f"""
        select {ids.replace("$score_date", scored_on)} as id, event_date
        from (
            select n, date '{first}' + (n // {n_a_day})::int as event_date,
                (hash(n) % {N_ROWS})::bigint as id
            from range({n_a_day * ((TONIGHT - first).days + 1)}) as numbers (n)
        )
    """


def yesterday(ids, horizon):
    """Return a project that has run up to last night."""
    folder = CACHE / f"horizon-{horizon}-{'new' if '$' in ids else 'same'}"
    first, last = TONIGHT - timedelta(horizon + N_MATURED), TONIGHT - timedelta(1)
    if not (folder / "output/outlooks").exists():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(WORKLOADS["binary"].project(N_ROWS), folder)
        (folder / "day.sql").write_text(
            f"select * replace ({ids} as id) from 'rows.parquet' where $score_date is not null"
        )
        (folder / "events.sql").write_text("select id, event_date from 'events.parquet'")
        (folder / "truerate.toml").write_text(
            f"features = 'day.sql'\nevents = 'events.parquet'\nid = 'id'\nhorizon_days = {horizon}"
        )
        duckdb.sql(f"copy ({events(ids, first)}) to '{folder}/events.parquet'")
        truerate.run(folder, start=first, end=last, as_of=last)
    return folder


def night(folder, events_setting):
    """Return the best seconds and the peak MB of tonight, each try on a copy of the output."""
    tries, output = [], folder / "tonight"
    for _ in range(3):
        shutil.copytree(folder / "output", output, copy_function=os.link)
        env = os.environ | {"TRUERATE_OUTPUT": str(output), "TRUERATE_EVENTS": events_setting}
        arguments = "run", "--date", TONIGHT, "--as-of", TONIGHT
        tries.append(truerate_command(*arguments, cwd=folder, env=env))
        shutil.rmtree(output)
    return min(seconds for seconds, _ in tries), max(peak for _, peak in tries)


def rows():
    for name, ids in IDS.items():
        folders = [yesterday(ids, horizon) for horizon in (1, 365)]
        for setting in "events.parquet", "events.sql":
            (short, _), (long, peak) = (night(folder, setting) for folder in folders)
            yield (
                name,
                setting,
                f"{short:.2f} s",
                f"{long:.2f} s",
                f"{long / short:.1f}",
                f"{peak:.0f} MB",
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # every night has the same rows, and would say so
    print_table(("Rows", "`events`", "Horizon 1", "Horizon 365", "Ratio", "Peak"), rows())
