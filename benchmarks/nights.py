"""Whole processes on every core, Parquet to Parquet; and the Python API."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np

import truerate
from benchmarks.workloads import WORKLOADS, best_time, print_table, run_process, truerate_command

SCRIPTS = Path(__file__).with_name("scripts.py")
NIGHTS = {"binary": 5_000_000, "tiers": 1_000_000}


def script(name, workload, folder, repeats=3):
    return run_process(SCRIPTS, name, workload.model_file, cwd=folder, repeats=repeats)[0]


def check(folder):
    """Every script must have done the same work: for two classes, the same margins."""
    for name in ("plain", "expert"):
        joined = (
            f"from '{folder}/output/scores/*/*.parquet' join '{folder}/{name}.parquet' using (id)"
        )
        same = "abs(margin - m_0) < 1e-3" if "binary" in folder.name else "predicted_class = class"
        assert duckdb.sql(f"select avg(({same})::int) {joined}").fetchall()[0][0] > 0.9


def nights():
    table = []
    for name, n in NIGHTS.items():
        folder = (workload := WORKLOADS[name]).project(n)
        (score, peak), (run, _) = (
            truerate_command(c, cwd=folder, repeats=5) for c in ("score", "run")
        )
        plain, expert, copy = (
            script(s, workload, folder, r) for s, r in (("plain", 1), ("expert", 3), ("copy", 5))
        )
        check(folder)
        table.append(
            (
                f"`{name}`, {n:,}",
                f"{score:.2f} s, {peak:.0f} MB",
                f"{run:.2f} s",
                f"{plain:.1f} s: {plain / run:.1f}x `run`",
                f"{expert:.2f} s: {expert / score:.1f}x",
                f"{copy:.2f} s: `score` takes {score / copy:.1f}x",
            )
        )
    print_table(
        (
            "Rows",
            "`score`",
            "`run`",
            "Plain script",
            "Expert's script",
            "Reading and writing alone",
        ),
        table,
    )


def challenger():
    """One challenger against none on `binary`. It has a tree fewer, so it shares no margins."""
    workload = WORKLOADS["binary"]
    folder = workload.project(NIGHTS["binary"])
    with tempfile.TemporaryDirectory() as own:
        artifacts, file = Path(own, "artifacts"), Path(own, Path(workload.model_file).name)
        shutil.copytree(folder / truerate.Settings.load(folder).artifacts, artifacts)
        booster = workload.booster()
        booster.save_model(file, num_iteration=booster.current_iteration() - 1)
        settings = truerate.Settings.load(folder, artifacts=str(artifacts))
        version = truerate.import_model(file, settings, method="none").version
        env = os.environ | {"TRUERATE_ARTIFACTS": str(artifacts), "TRUERATE_OUTPUT": f"{own}/out"}
        none, one = (
            truerate_command("run", cwd=folder, repeats=5, env=env | more)
            for more in ({}, {"TRUERATE_CHALLENGERS": version})
        )
        assert list(Path(own).glob("out/shadow_scores/*/*.parquet"))
    row = [f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (none, one)]
    print_table(
        ("`run`", "No challenger", "One", "Added"),
        [("`binary`", *row, f"{one[0] / none[0] - 1:.0%}")],
    )


def memory():
    table = []
    for name, n in NIGHTS.items():
        small, large = (
            truerate_command("run", cwd=WORKLOADS[name].project(rows)) for rows in (n, 10 * n)
        )
        table.append((f"`{name}`", f"{small[1]:.0f} MB", f"{large[1]:.0f} MB", f"{large[0]:.1f} s"))
    print_table(("`run`", "Peak", "At ten times the rows", "Time there"), table)


def corners():
    deep, binary = WORKLOADS["deep"].project(4_000_000), WORKLOADS["binary"].project(1_000)
    one, two = (truerate_command("score", "--threads", n, cwd=deep, repeats=2)[0] for n in (1, 2))
    small, plain = (
        truerate_command("score", cwd=binary, repeats=7)[0],
        script("plain", WORKLOADS["binary"], binary, 7),
    )
    help_, library = (
        truerate_command("--help", repeats=7)[0],
        run_process("-c", "import lightgbm", repeats=7)[0],
    )
    rows = WORKLOADS["deep"].table(1_000_000)
    models = (truerate.load(truerate.Settings.load(deep, threads=n)) for n in (1, 2))
    alone, together = (best_time(lambda model=model: model.score(rows))[0] for model in models)
    reasons = truerate_command(
        "score",
        cwd=WORKLOADS["tiers"].project(1_000_000),
        env=os.environ | {"TRUERATE_REASONS": "3"},
    )
    print_table(
        ("Case", "Result"),
        [
            (
                "Two threads against one, 1M `deep` rows in memory",
                f"{together:.2f} s against {alone:.2f} s: {alone / together:.2f}x",
            ),
            (
                "The same for `score` on 4M rows, start-up included",
                f"{two:.2f} s against {one:.2f} s: {one / two:.2f}x",
            ),
            ("`score` on 1,000 rows", f"{small:.2f} s: {small / plain:.2f} of the plain script"),
            ("`--help`", f"{help_:.2f} s: {help_ / library:.2f} of `import lightgbm`"),
            ("1M `tiers` rows with three reasons", f"{reasons[0]:.1f} s, {reasons[1]:.0f} MB"),
        ],
    )


def api():
    import lightgbm
    import polars as pl
    import xgboost

    table = []
    for name in NIGHTS:
        workload = WORKLOADS[name]
        model = truerate.load(workload.project(1_000))
        if workload.library == "xgboost":
            estimator = xgboost.XGBClassifier()
            estimator.load_model(workload.model_file)
        else:
            rows = workload.table(workload.training_rows, seed=0).to_pandas()
            estimator = lightgbm.LGBMClassifier(verbosity=-1, **workload.parameters).fit(
                rows[workload.names], rows.label
            )
        for n, repeats in ((1_000_000, 2), (1, 300)):
            frame = workload.table(n).select(workload.names).to_pandas()
            theirs, _ = best_time(lambda f=frame, e=estimator: e.predict_proba(f), repeats)
            inputs = (
                (frame, None),
                (pl.from_pandas(frame), None),
                (np.ascontiguousarray(frame), workload.names),
            )
            ours = [
                best_time(lambda x=x, c=c, m=model: m.score(x, columns=c), repeats + 1)[0]
                for x, c in inputs
            ]
            table.append(
                (
                    f"`{name}`, {n:,}",
                    f"{1000 * theirs:.2f} ms",
                    *(f"{theirs / each:.1f}x" for each in ours),
                )
            )
    print_table(
        ("Rows", "`predict_proba` on pandas", "truerate on pandas", "On Polars", "On NumPy"), table
    )


if __name__ == "__main__":
    for part in (nights, challenger, memory, corners, api):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
