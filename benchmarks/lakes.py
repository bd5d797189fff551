"""Small nights beside a long history: a partitioned lake, backfills, and requests to S3."""

import os
import shutil
import sys
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial

import duckdb
import pytest

from benchmarks.workloads import CACHE, WORKLOADS, print_table, run_process, truerate_command
from tests.servers import running_s3, s3_folder, s3_proxy

FIRST, N_DAYS, N_FILES, N_ROWS = date(2022, 1, 1), 1096, 4, 1000
LAST = FIRST + timedelta(N_DAYS - 1)
FOLDER = CACHE / "lake"
FEATURES = "select * exclude (label, day) from lake where day = $score_date"
LABELS = "select id, label from lake where day = $score_date"
EVENTS = "select id, day as event_date from lake where label = 0"


def project():
    """Every date has the same 1,000 rows of `binary`, in four files."""
    if (FOLDER / "features.sql").exists():
        return
    shutil.rmtree(FOLDER, ignore_errors=True)
    shutil.copytree(WORKLOADS["binary"].project(N_ROWS), FOLDER)
    (first := FOLDER / f"lake/day={FIRST}").mkdir(parents=True)
    for part in range(N_FILES):
        rows = f"from '{FOLDER}/rows.parquet' where id % {N_FILES} = {part}"
        duckdb.sql(rows).to_parquet(str(first / f"part-{part}.parquet"))
    for n in range(1, N_DAYS):
        shutil.copytree(first, FOLDER / f"lake/day={FIRST + timedelta(n)}")
    # All that a night with events reads: half a year before the date that it judges.
    needed = f"from '{FOLDER}/lake/*/*.parquet' where day >= date '{LAST}' - 191"
    duckdb.sql(needed).to_parquet(str(FOLDER / "events.parquet"))
    duckdb.sql(f"{needed} and day = '{LAST}'").to_parquet(str(FOLDER / "one.parquet"))
    for name, text in (("features", FEATURES), ("labels", LABELS), ("events", EVENTS)):
        (FOLDER / f"{name}.sql").write_text(text)
    (FOLDER / "truerate.toml").write_text('features = "features.sql"\nid = "id"\n')


def seconds(command, *dates, lake="lake", output="output", **settings):
    """Return a command's time, on an empty output unless that is on S3."""
    settings |= {"sources__lake": lake, "output": output}
    env = os.environ | {f"TRUERATE_{name.upper()}": str(v) for name, v in settings.items()}
    shutil.rmtree(FOLDER / "output", ignore_errors=True)
    return truerate_command(command, *dates, cwd=FOLDER, env=env)[0]


def best_in_turns(*timings, turns=5):
    """Alternate, so that a change in the machine's speed falls on all alike."""
    return map(min, zip(*([timing() for timing in timings] for _ in range(turns)), strict=True))


@contextmanager
def on_s3():
    with running_s3() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


def lake():
    eve = LAST - timedelta(1)
    cases = {
        "Features": ("one", "score", ("--date", LAST), {}),
        "Features and labels": (
            "one",
            "run",
            ("--date", LAST, "--as-of", LAST),
            {"labels": "labels.sql", "horizon_days": 0},
        ),
        "Features and events": (
            "events",
            "run",
            ("--date", eve, "--as-of", LAST),
            {"events": "events.sql", "horizon_days": 1},
        ),
    }
    table = {name: [name] for name in cases}
    with on_s3():
        bucket = s3_folder("s3://tests/bench")
        for path in (*FOLDER.glob("lake/*/*"), *FOLDER.glob("*.parquet")):
            bucket.put(str(path.relative_to(FOLDER)), str(path))
        for root in (FOLDER, bucket.root):
            for name, (file, command, dates, settings) in cases.items():
                timed = partial(seconds, command, *dates, **settings)
                sources = f"{root}/lake", f"{root}/{file}.parquet"
                whole, alone = best_in_turns(*(partial(timed, lake=each) for each in sources))
                table[name].append(f"{whole:.2f} s: {whole / alone:.2f}x")
    print_table(("Against the same rows in one file", "On disk", "On S3"), table.values())


def backfills():
    run = partial(seconds, "run", labels="labels.sql", horizon_days=0)
    table, night = [], partial(run, "--date", LAST, "--as-of", LAST)
    for n_days, turns in ((50, 3), (365, 1)):
        dates = "--from", LAST - timedelta(n_days - 1), "--to", LAST, "--as-of", LAST
        taken, one = best_in_turns(partial(run, *dates), night, turns=turns)
        table.append((f"`run` on {n_days} dates", f"{taken:.1f} s: {taken / one:.1f} nights"))
    small, imports = best_in_turns(
        partial(seconds, "score", "--date", LAST, lake="one.parquet"),
        lambda: run_process("-c", "import duckdb, numpy, pyarrow.parquet")[0],
        turns=9,
    )
    table.append(("`score` on one file", f"{small:.2f} s: {small / imports:.1f}x those imports"))
    print_table(("1,000 rows a date", "Time"), table)


def requests():
    """Only the output is on S3."""
    table = []
    with on_s3() as server, s3_proxy(server.env["AWS_ENDPOINT_URL"]) as proxy:
        for n_days in (3, 134):
            options = {"labels": "labels.sql", "horizon_days": 1}
            options["output"] = f"s3://tests/output-{n_days}"
            first, eve = LAST - timedelta(n_days), LAST - timedelta(1)
            seconds(
                "run",
                "--from",
                first,
                "--to",
                eve - timedelta(1),
                "--as-of",
                eve - timedelta(1),
                **options,
            )
            seconds("run", "--date", eve, "--as-of", eve, **options)
            row = [n_days]
            for command in (
                ("run", "--date", LAST, "--as-of", LAST),
                ("status", "--as-of", LAST),
                ("query", "top"),
                ("report", "--from", LAST - timedelta(2), "--to", LAST),
            ):
                proxy.requests.clear()
                with pytest.MonkeyPatch.context() as patch:
                    patch.setenv("AWS_ENDPOINT_URL", proxy.url)
                    patch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
                    seconds(*command, **options)
                row.append(len(proxy.requests))
            table.append(row)
    print_table(
        ("Earlier dates", "A night", "`status`", "`query top`", "`report` on 3 dates"), table
    )


if __name__ == "__main__":
    project()
    for part in (lake, backfills, requests):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
