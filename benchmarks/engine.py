"""The engine beside its peers, on one thread. Each gets its best layout, and is checked."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from benchmarks.workloads import CACHE, WORKLOADS, best_time, print_table
from truerate.engine.jit import Target
from truerate.engine.runner import Engine

ROWS = 102_400
AVX2 = Target("haswell", "+avx2", 32)
GENERIC = Target("generic", "", 16)
YDF_TREES = {
    "binary": {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": 31, "max_depth": -1},
    "default": {"max_depth": 7},  # YDF counts the leaves' level too
}


def probabilities(margins):
    return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)


def agree(found, expected):
    """Peers that round thresholds to float32 send a few rows the other way."""
    found = found[:, 1] if found.ndim > expected.ndim else found
    assert np.mean(np.abs(found - expected) < 1e-4) > 0.99


def onedal(workload, x, expected):
    import daal4py

    daal4py.daalinit(1)
    model = daal4py.mb.convert_model(workload.booster())
    timings = [
        best_time(lambda rows=rows: model.predict_proba(rows)) for rows in (x, x.astype(np.float32))
    ]
    seconds, found = min(timings, key=lambda timing: timing[0])
    agree(found, probabilities(expected))
    return seconds


def onnx(workload, x, expected):
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    booster, types = workload.booster(), [("x", FloatTensorType([None, workload.n_features]))]
    if workload.library == "lightgbm":
        model = onnxmltools.convert_lightgbm(booster, initial_types=types, zipmap=False)
    else:
        booster.feature_names = None
        model = onnxmltools.convert_xgboost(booster, initial_types=types)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, rows = (
        onnxruntime.InferenceSession(model.SerializeToString(), options),
        x.astype(np.float32),
    )
    seconds, found = best_time(lambda: session.run(None, {"x": rows})[1], 2)
    agree(found, probabilities(expected))
    return seconds


def lleaves(workload, x, expected):
    if workload.library != "lightgbm":
        return None
    np.save(rows := CACHE / "rows.npy", x)
    apart = [
        "uv",
        "run",
        "-q",
        "--no-project",
        "--isolated",
        "--no-config",
        "--python=3.13",  # the last that its llvmlite supports
        "--with",
        "lleaves",
        "--with",
        "llvmlite<0.45",
    ]
    script = [
        Path(__file__).with_name("lleaves_peer.py"),
        workload.model_file,
        rows,
        CACHE / "out.npy",
    ]
    seconds = float(subprocess.check_output([*apart, *script]))
    agree(np.load(CACHE / "out.npy"), expected)
    return seconds


def quickscorer(workload, x, expected):
    """YDF cannot load these models, so it is timed on as many trees of its own, of the same size.

    Its own benchmark leaves out the reading of the rows. QuickScorer takes at most 64 leaves.
    """
    import ydf

    if workload.name not in YDF_TREES:
        return None
    rows, labels = workload.rows(workload.training_rows, seed=0)
    learner = ydf.GradientBoostedTreesLearner(
        label="label",
        num_trees=workload.parameters["n_estimators"],
        early_stopping="NONE",
        validation_ratio=0.0,
        discretize_numerical_columns=True,
        **YDF_TREES[workload.name],
    )
    model = learner.train(
        dict(zip(workload.names, rows.T, strict=True)) | {"label": labels}, verbose=0
    )
    columns, timings = dict(zip(workload.names, x.T.astype(np.float32), strict=True)), []
    for name in model.list_compatible_engines():
        if "QuickScorer" in name:
            model.force_engine(name)
            timings.append(model.benchmark(columns, num_threads=1).duration_per_example)
    return min(timings) * len(x)


def ours(workload, x, expected, target):
    engine, columns = Engine(workload.forest(), target=target), dict(enumerate(x.T.copy()))
    seconds, (margins, _) = best_time(lambda: engine.margins(columns, len(x)), 7)
    assert np.array_equal(margins.T.squeeze(), expected)
    return seconds


def margins():
    table, ratios = [], []
    for workload in WORKLOADS.values():
        x, predict = workload.rows(ROWS)[0], workload.library_margins()
        library, expected = best_time(lambda p=predict, x=x: p(x), 2)
        peers = [
            library,
            *(peer(workload, x, expected) for peer in (onedal, lleaves, onnx, quickscorer)),
        ]
        targets = (Target.host(), AVX2 if Target.host().has_avx2 else GENERIC)
        own, fastest = (
            [ours(workload, x, expected, target) for target in targets],
            min(filter(None, peers)),
        )
        ratios.append([fastest / seconds for seconds in own])
        times = (
            f"{1e9 * seconds / ROWS:,.0f}" if seconds else "n/a" for seconds in (*peers, own[0])
        )
        table.append(
            (
                f"`{workload.name}`",
                *times,
                f"{library / own[0]:.0f}x",
                *(f"{r:.1f}x" for r in ratios[-1]),
            )
        )
    table.append(
        ("Geometric mean", *[""] * 7, *(f"{r:.1f}x" for r in np.exp(np.log(ratios).mean(axis=0))))
    )
    peers = "Library", "oneDAL", "lleaves", "ONNX Runtime", "YDF", "truerate"
    print_table(
        ("ns a row", *peers, "Against the library", "Against the fastest", "Held to AVX2"), table
    )


def shap_values():
    import shap
    import xgboost

    table = []
    for workload in WORKLOADS.values():
        x, booster, engine = workload.rows(4096)[0], workload.booster(), Engine(workload.forest())
        few, columns = x[: 40 if workload.name == "deep" else 500], dict(enumerate(x.T.copy()))

        def library(booster=booster, few=few, workload=workload):
            if workload.library == "lightgbm":
                return booster.predict(few, pred_contrib=True, num_threads=1)
            booster.set_param({"nthread": 1})
            return booster.predict(
                xgboost.DMatrix(few, feature_names=workload.names), pred_contribs=True
            )

        def own(engine=engine, columns=columns):
            return [engine.shap(columns, 4096, output) for output in range(len(engine.forest.base))]

        (theirs, expected), (seconds, found) = best_time(library, 2), best_time(own)
        error = np.abs(
            np.transpose(found, (2, 0, 1))[: len(few)]
            - expected.reshape(len(few), len(found), -1)[..., :-1]
        ).max()
        explainer = shap.TreeExplainer(booster)
        package, _ = best_time(
            lambda e=explainer, few=few: e.shap_values(few, check_additivity=False), 1
        )
        by_row = [1e6 * theirs / len(few), 1e6 * package / len(few), 1e6 * seconds / 4096]
        table.append(
            (
                f"`{workload.name}`",
                *(f"{t:,.1f}" for t in by_row),
                f"{by_row[0] / by_row[2]:.0f}x",
                f"{error:.0e}",
            )
        )
    print_table(
        (
            "SHAP, µs a row",
            "Library",
            "`shap` package",
            "truerate",
            "Against the library",
            "Largest error",
        ),
        table,
    )


if __name__ == "__main__":
    from threadpoolctl import threadpool_limits

    for part in (margins, shap_values):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            import lightgbm  # noqa: F401 (so that its threads are limited too)
            import xgboost  # noqa: F401

            with threadpool_limits(1):
                part()
