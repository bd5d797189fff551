"""Shapes that users bring: python -m benchmarks.sweep [FOLDER of real data] [NAME...]"""

import shutil
import sys
import warnings
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars as pl

import truerate
from benchmarks.engine import AVX2, GENERIC
from benchmarks.workloads import CACHE, best_time, print_table, truerate_command
from truerate.bundle.store import Store
from truerate.engine.jit import Target
from truerate.engine.runner import Engine

ROWS = 500_000


def synthetic(n=ROWS, width=20, classes=2, levels=0, missing=0.0):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, width), np.float32 if width > 100 else np.float64)
    signal = x @ (rng.standard_normal(width) / np.sqrt(width)) * 2 + rng.logistic(size=n)
    frame = pd.DataFrame(np.where(rng.random(x.shape) < missing, np.nan, x)).add_prefix("x")
    for index in range(5 if levels else 0):
        codes = rng.integers(levels, size=n)
        frame[f"c{index}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(levels)])
        signal += rng.standard_normal(levels)[codes]
    return frame.assign(id=rng.permutation(n), label=pd.qcut(signal, classes, labels=False))


def real(path):
    frame = pl.read_parquet(path).drop(pl.selectors.temporal()).to_pandas()
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(["object", "string"]), "category"))
    frame["label"] = frame.label.astype("category").cat.codes
    return frame.iloc[np.arange(ROWS) % len(frame)].assign(id=np.arange(ROWS))


def cast(type_):
    return f"id, (columns('^x') * 100)::{type_}"


# By name: the rows, the model's parameters, and how the rows are stored.
SHAPES = {
    "20 floats": (synthetic, {}, {}),
    "text categories": (lambda: synthetic(levels=12), {}, {}),
    "5,000 categories": (lambda: synthetic(levels=5000), {"min_data_per_group": 5}, {}),
    "DECIMAL(12, 2)": (synthetic, {}, {"select": cast("decimal(12, 2)")}),
    "DECIMAL(38, 18)": (synthetic, {}, {"select": cast("decimal(38, 18)")}),
    "integers": (synthetic, {}, {"select": cast("integer")}),
    "90% NULL": (lambda: synthetic(missing=0.9), {}, {}),
    "text ids": (synthetic, {}, {"select": "md5(id::text) as id, columns('^x')"}),
    "two-column ids": (
        synthetic,
        {},
        {"select": "id // 9 as id, (id % 9)::text as line, columns('^x')", "id": ["id", "line"]},
    ),
    "1,000 features": (lambda: synthetic(50_000, 1000), {}, {}),
    "50 classes": (lambda: synthetic(100_000, classes=50), {"n_estimators": 30}, {}),
    "4,096 leaves": (
        synthetic,
        {"n_estimators": 20, "num_leaves": 4096, "min_child_samples": 3},
        {},
    ),
    "10 trees": (synthetic, {"n_estimators": 10}, {}),
    "2,000 small files": (
        synthetic,
        {},
        {
            "select": "id, columns('^x'), id % 2000 as part",
            "as": "(format parquet, partition_by part)",
            "file": "rows",
        },
    ),
    "CSV": (synthetic, {}, {"file": "rows.csv"}),
}


def measure(name, frame, parameters, stored):
    folder, x = CACHE / "sweep", frame.drop(columns=["id", "label"])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    file, select = stored.get("file", "rows.parquet"), stored.get("select", "* exclude (label)")
    duckdb.sql(f"copy (select {select} from frame) to '{folder / file}' {stored.get('as', '')}")
    if "* 100" in select:
        x = duckdb.sql(f"select * exclude (id) from '{folder / file}'").df()
    (folder / "truerate.toml").write_text(f"features = '{file}'\nid = {stored.get('id', ['id'])}")
    n_fit = 60_000 if x.shape[1] < 100 else 10_000
    estimator = lightgbm.LGBMClassifier(verbosity=-1, **parameters).fit(
        x[:n_fit], frame.label[:n_fit]
    )
    truerate.import_model(estimator, folder, data=x[-5000:].assign(label=frame.label[-5000:]))
    seconds, peak = truerate_command("score", cwd=folder, repeats=2)

    bundle = Store(truerate.Settings.load(folder)).load()
    few = x[:20_480]
    columns = {
        i: np.array(f.read(pl.from_pandas(few.iloc[:, i]).to_arrow())[0])
        for i, f in enumerate(bundle.features)
    }
    matrix = np.stack(list(columns.values()), axis=1)
    library, expected = best_time(
        lambda: estimator.booster_.predict(matrix, raw_score=True, num_threads=1), 2
    )
    paths = []
    for target in (Target.host(), AVX2 if Target.host().has_avx2 else GENERIC, GENERIC):
        engine = Engine(bundle.model.forest, target=target)
        ours, (margins, _) = best_time(lambda e=engine: e.margins(columns, len(few)))
        assert np.array_equal(margins.T.squeeze(), expected)
        paths.append(f"{library / ours:.1f}x")

    model, (theirs, _) = truerate.load(folder), best_time(lambda: estimator.predict_proba(x), 1)
    tables = [
        x,
        pl.from_pandas(x),
        *[np.ascontiguousarray(x)] * all(t.kind != "O" for t in x.dtypes),
    ]
    api = [
        f"{theirs / best_time(lambda t=t: model.score(t, columns=list(x)), 2)[0]:.1f}x"
        for t in tables
    ]
    return (
        name,
        f"{len(x):,}",
        " / ".join(paths),
        " / ".join(api),
        f"{seconds:.2f} s, {peak:.0f} MB",
    )


def sweep(folder, chosen):
    shapes = SHAPES | {
        path.stem: (lambda p=path: real(p), {}, {}) for path in sorted(folder.glob("*.parquet"))
    }
    header = "Shape", "Rows", "Engine against LightGBM: host / AVX2 / generic"
    header += "API against `predict_proba`: pandas / Polars / NumPy", "`score`, whole process"
    print_table(
        header,
        (
            measure(name, rows(), *rest)
            for name, (rows, *rest) in shapes.items()
            if not chosen or name in chosen
        ),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sweep(Path(*sys.argv[1:2] or ["no real data"]), sys.argv[2:])
