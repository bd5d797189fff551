"""Large trees on one thread: the library, oneDAL and the engine, on the rows of `binary`.

`python -m benchmarks.large_trees masks` or `walk` forces one of the engine's two ways to a leaf.
"""

import pickle
import sys
from dataclasses import replace

import numpy as np

import truerate
from benchmarks.engine import ROWS, onedal
from benchmarks.workloads import CACHE, WORKLOADS, best_time, print_table
from truerate.bundle.store import Store
from truerate.engine.runner import Engine

BINARY = WORKLOADS["binary"]
BOOSTERS = {
    f"XGBoost, depth {depth}, {n_trees} trees": replace(
        BINARY,
        name=f"depth{depth}",
        library="xgboost",
        parameters={
            "n_estimators": n_trees,
            "max_depth": depth,
            "learning_rate": 0.05,
            "n_jobs": 1,
        },
        training_rows=400_000,
    )
    for depth, n_trees in ((10, 200), (16, 100))
}
FOREST_ROWS = 100_000  # that the random forests are trained on


def random_forest():
    """Return scikit-learn's forest with its default settings, trained on first use."""
    from sklearn.ensemble import RandomForestClassifier

    path = CACHE / "random_forest.pkl"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        estimator = RandomForestClassifier(random_state=0).fit(*BINARY.rows(FOREST_ROWS, seed=0))
        path.write_bytes(pickle.dumps(estimator))
    return pickle.loads(path.read_bytes())


def onedal_forest(x):
    """Time a forest that oneDAL trains itself, with scikit-learn's default settings."""
    import daal4py

    daal4py.daalinit(1)
    path = CACHE / "random_forest.onedal.pkl"
    if not path.exists():
        features, labels = BINARY.rows(FOREST_ROWS, seed=0)
        training = daal4py.decision_forest_classification_training(
            nClasses=2,
            fptype="float",
            nTrees=100,
            featuresPerNode=int(np.sqrt(BINARY.n_features)),
            minObservationsInLeafNode=1,
        )
        trained = training.compute(features.astype(np.float32), labels[:, None].astype(np.float32))
        path.write_bytes(pickle.dumps(trained.model))
    model, rows = pickle.loads(path.read_bytes()), x.astype(np.float32)

    def predict():
        prediction = daal4py.decision_forest_classification_prediction(
            nClasses=2, fptype="float", resultsToEvaluate="computeClassProbabilities"
        )
        return prediction.compute(rows, model)

    return best_time(predict)[0]


def ours(forest, x, method):
    engine, columns = Engine(forest, method=method), dict(enumerate(x.T.copy()))
    seconds, (margins, _) = best_time(lambda: engine.margins(columns, len(x)), 5)
    return seconds, margins


def time_booster(workload, x, method):
    """Return the forest, and the seconds of the library, oneDAL and the engine."""
    bundle = Store(truerate.Settings.load(workload.project(1000))).load()
    forest, predict = bundle.model.forest, workload.library_margins()
    library, expected = best_time(lambda: predict(x), 2)
    own, margins = ours(forest, x, method)
    assert np.array_equal(margins[0], expected)
    return forest, library, onedal(workload, x, expected), own


def time_random_forest(x, method):
    from truerate.importing.folding.sklearn_trees import averaged_trees

    estimator = random_forest()
    forest = averaged_trees(estimator)
    library, expected = best_time(lambda: estimator.predict_proba(x), 2)
    own, sums = ours(forest, x, method)
    assert np.allclose(sums[-1] / len(forest.roots), expected[:, -1], rtol=0, atol=1e-12)
    return forest, library, onedal_forest(x), own


def main(method="cheapest"):
    x = BINARY.rows(ROWS)[0]
    results = {name: time_booster(workload, x, method) for name, workload in BOOSTERS.items()}
    results["RandomForest's defaults"] = time_random_forest(x, method)
    table = [
        (
            name,
            f"{len(forest.leaves) / len(forest.roots):,.0f}",
            *(f"{1e9 * seconds / ROWS:,.0f}" for seconds in (library, peer, own)),
            f"{library / own:.0f}x",
            f"{peer / own:.1f}x",
        )
        for name, (forest, library, peer, own) in results.items()
    ]
    times = "Library", "oneDAL", "truerate"
    print_table(
        ("ns a row", "Leaves a tree", *times, "Against the library", "Against oneDAL"), table
    )


if __name__ == "__main__":
    import xgboost  # noqa: F401 (so that its threads are limited too)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        main(*sys.argv[1:])
