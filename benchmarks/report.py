"""What a report of three years costs, with 200 segment values and a shift in every half-year."""

from datetime import date, timedelta

import duckdb
import lightgbm

import truerate
from benchmarks.workloads import CACHE, best_time, print_table, run_process, truerate_command

FIRST, N_DAYS, N_ROWS, N_VALUES = date(2022, 1, 1), 1096, 4000, 200
LAST = FIRST + timedelta(N_DAYS - 1)

# For 30 days in each 180, the log-odds are higher by 1.
ROWS = f"""
    select
        id,
        id % {N_VALUES} as shop,
        hash(id, $score_date, 'x') / 2 ** 64 as x,
        hash(id, $score_date, 'y') / 2 ** 64 as y,
        hash(id, $score_date) / 2 ** 64
            < 1 / (1 + exp(3 - 3 * x + y - (($score_date - date '{FIRST}') % 180 >= 150)::int))
            as label
    from range({N_ROWS}) as ids (id)
"""


def project():
    folder = CACHE / "report"
    if not (folder / f"output/monitoring/score_date={LAST}").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "day.sql").write_text(ROWS)
        (folder / "truerate.toml").write_text(
            "features = 'day.sql'\nlabels = 'day.sql'\nid = 'id'\nsegments = 'shop'\n"
            "horizon_days = 0"
        )
        rows = duckdb.sql(ROWS.replace("$score_date", f"date '{FIRST}'")).df()
        model = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=4, verbosity=-1)
        truerate.import_model(
            model.fit(rows[["x", "y"]], rows.label), folder, data=rows, promote=True
        )
        truerate_command("run", "--from", FIRST, "--to", LAST, "--as-of", LAST, cwd=folder)
    return folder


def main():
    folder, table = project(), []
    for name, first in (("Three years", FIRST), ("Four weeks", LAST - timedelta(27))):
        period = "--from", first, "--to", LAST
        seconds, peak = truerate_command("report", *period, cwd=folder, repeats=3)
        imports, _ = run_process("-c", "import duckdb, numpy, pyarrow.parquet", repeats=3)
        options = {"path": folder / "report.html", "start": first, "end": LAST}
        again, page = best_time(lambda o=options: truerate.write_report(folder, **o))
        size = f"{page.stat().st_size / 1e6:.1f} MB"
        table.append(
            (name, f"{seconds:.1f} s, {peak:.0f} MB", f"{again:.1f} s", size, f"{imports:.2f} s")
        )
    print_table(
        (
            "Period",
            "`report`",
            "`write_report`, called again",
            "The page",
            "Importing DuckDB, NumPy and Arrow",
        ),
        table,
    )


if __name__ == "__main__":
    main()
