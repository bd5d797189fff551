"""Whole `score` processes on the models that people save: python -m benchmarks.pipelines [FILE]

FILE is a Parquet file with an `id` and a `label` of two classes. Models are fitted on its rows, and
score a million drawn from them. Without it, rows of 17 numbers and 5 categories are made up.
"""

import shutil
import sys
from pathlib import Path

import duckdb
import joblib
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.workloads import CACHE, print_table, run_process, truerate_command

N_ROWS = 1_000_000
SCRIPTS = Path(__file__).with_name("scripts.py")
BARE, FOLDED = "LightGBM, 200 trees", "The same behind imputers, a scaler and one-hot"


def made_up_rows(n=10_000):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.lognormal(size=(n, 17)).round(2)).add_prefix("x")
    risk = np.log(rows.x0 + 0.1) - rows.x1.clip(upper=2) * (rows.x2 > 1) + rng.logistic(size=n)
    for n_levels in (2, 3, 12, 35, 50):
        codes = rng.integers(n_levels, size=n)
        rows[f"c{n_levels}"] = [f"level {code}" for code in codes]
        risk += rng.normal(0, 0.3, n_levels)[codes]
    return rows.assign(id=range(n), label=(risk > 2).astype(int))


def models(features):
    """Yield each model's name, the unfitted model, and whether it takes pandas categories."""
    text = list(features.select_dtypes(exclude="number"))

    def behind_steps(last):
        numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        levels = make_pipeline(
            SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
        )
        steps = make_column_transformer(
            (numbers, [name for name in features if name not in text]),
            (levels, text),
            sparse_threshold=0,
        )
        return make_pipeline(steps, last)

    def booster():
        return LGBMClassifier(n_estimators=200, verbosity=-1)

    yield BARE, booster(), True
    yield FOLDED, behind_steps(booster()), False
    yield (
        "`CalibratedClassifierCV(cv=5)` of that",
        CalibratedClassifierCV(behind_steps(booster())),
        False,
    )
    yield "HistGradientBoosting", HistGradientBoostingClassifier(random_state=0), True
    yield (
        "RandomForest pipeline",
        behind_steps(RandomForestClassifier(n_jobs=-1, random_state=0)),
        False,
    )
    yield "Logistic pipeline", behind_steps(LogisticRegression(max_iter=1000)), False
    yield (
        "CatBoost",
        CatBoostClassifier(cat_features=text, verbose=0, allow_writing_files=False),
        False,
    )


def onnx_seconds(model, features, folder):
    """Time ONNX Runtime on the converted pipeline, and return that with its largest error."""
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
    from skl2onnx import convert_sklearn, update_registered_converter
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes

    options = {"nocl": [True, False], "zipmap": [True, False]}
    shapes = calculate_linear_classifier_output_shapes
    update_registered_converter(
        LGBMClassifier, "LightGbm", shapes, convert_lightgbm, options=options
    )
    for _, branch, _ in model[0].transformers_:
        if isinstance(branch[-1], OneHotEncoder):
            branch[0].missing_values = ""  # ONNX has no missing text, and these rows have none
    numbers = set(features.select_dtypes("number"))
    inputs = [
        (name, (FloatTensorType if name in numbers else StringTensorType)([None, 1]))
        for name in features
    ]
    converted = convert_sklearn(
        model,
        initial_types=inputs,
        options={id(model[-1]): {"zipmap": False}},
        target_opset={"": 18, "ai.onnx.ml": 3},
    )
    (folder / "model.onnx").write_bytes(converted.SerializeToString())
    seconds, _ = run_process(SCRIPTS, "onnx", "model.onnx", cwd=folder, repeats=2)
    return seconds, largest_error(folder, "onnx.parquet", "p")


def largest_error(folder, files, column):
    plain = f"(select id, p as expected from '{folder}/estimator.parquet')"
    query = f"select max(abs({column} - expected)) from '{folder}/{files}' join {plain} using (id)"
    return duckdb.sql(query).fetchall()[0][0]


def main(file=None):
    rows = pd.read_parquet(file) if file else made_up_rows()
    features = rows.drop(columns=["id", "label"])
    as_categories = features.astype(
        dict.fromkeys(features.select_dtypes(exclude="number"), "category")
    )
    folder = CACHE / "pipelines"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "truerate.toml").write_text('features = "rows.parquet"\nid = ["id"]\n')
    rows.to_parquet(folder / "data.parquet")
    many = rows.sample(N_ROWS, replace=True, random_state=0).assign(id=range(N_ROWS))
    many.to_parquet(folder / "rows.parquet", index=False, row_group_size=125_000)

    table, nights = [], {}
    for name, model, has_categories in models(features):
        model.fit(as_categories if has_categories else features, rows.label)
        joblib.dump(model, folder / "model.pkl")
        arguments = "import", "model.pkl", "--data", "data.parquet", "--method", "none", "--promote"
        importing, _ = truerate_command(*arguments, cwd=folder)
        shutil.rmtree(folder / "output", ignore_errors=True)
        nights[name], peak = truerate_command("score", cwd=folder, repeats=5)
        script = "categories" if has_categories else "estimator"
        plain, _ = run_process(SCRIPTS, script, "model.pkl", cwd=folder, repeats=2)
        assert largest_error(folder, "output/scores/*/*.parquet", "probability") < 1e-12
        onnx = "pipeline" in name or name == FOLDED
        seconds, error = onnx_seconds(model, features, folder) if onnx else (None, None)
        table.append(
            (
                name,
                f"{importing:.1f} s",
                f"{nights[name]:.2f} s, {peak:.0f} MB",
                f"{plain:.1f} s: {plain / nights[name]:.1f}x",
                f"{seconds:.1f} s: {seconds / nights[name]:.1f}x; off by {error:.1g}"
                if onnx
                else "",
            )
        )
    print_table(("Saved model", "`import`", "`score`", "Plain script", "ONNX Runtime"), table)
    print(f"The folded pipeline takes {nights[FOLDED] / nights[BARE]:.2f} times its bare booster.")


if __name__ == "__main__":
    main(*sys.argv[1:])
