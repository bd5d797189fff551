"""Save small models in the working directory, with the installed release's answers for them.

`make.py` runs this under each old release, so it keeps to Python 3.8.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

NUMBERS = ["age", "spend"]
PLANS = ["basic", "gold", "silver"]


def customers(n, seed):
    """Return rows that are the same under every NumPy, which `RandomState` guarantees."""
    rng = np.random.RandomState(seed)
    rows = pd.DataFrame({"age": rng.randint(18, 80, n), "spend": rng.normal(50, 20, n).round(1)})
    rows["plan"] = pd.Categorical.from_codes(rng.randint(0, 3, n), PLANS)
    risk = (rows.age - 50) / 15 - (rows.spend - 50) / 20 + 2 * (rows.plan == "gold")
    latent = risk - 1.5 + rng.logistic(size=n)
    rows.loc[::9, "spend"] = np.nan
    rows.loc[1::9, "spend"] = 0
    return rows.assign(label=(latent > 0).astype(int), tier=np.digitize(latent, [-1.5, 0.5]))


FIT, HELD_OUT, ASKED = customers(500, seed=0), customers(300, seed=1), customers(24, seed=2)


def release(module):
    return tuple(map(int, module.__version__.split(".")[:2]))


def calibrated(make, method, label):
    model = make().fit(FIT[NUMBERS], FIT[label])
    if release(sklearn) < (1, 6):
        wrapper = CalibratedClassifierCV(model, method=method, cv="prefit")
    else:
        from sklearn.frozen import FrozenEstimator

        wrapper = CalibratedClassifierCV(FrozenEstimator(model), method=method)
    return wrapper.fit(HELD_OUT[NUMBERS], HELD_OUT[label])


def calibrated_models(make):
    """Yield named CalibratedClassifierCVs. What their calibrators read varies by release."""
    if release(sklearn) < (0, 24):  # it takes no missing values
        return
    for method in ["sigmoid", "isotonic"] + ["temperature"] * (release(sklearn) >= (1, 8)):
        yield method, calibrated(make, method, "label")
        yield f"{method}_classes", calibrated(make, method, "tier")
    yield "folds", CalibratedClassifierCV(make(), cv=2).fit(FIT[NUMBERS], FIT.label)
    if release(sklearn) >= (1, 8):
        scaled = make_pipeline(StandardScaler(), CalibratedClassifierCV(make(), cv=2))
        yield "pipeline", scaled.fit(FIT[NUMBERS], FIT.label)


def save(name, model, answers, columns=NUMBERS):
    """Save an estimator in the form that its name's suffix asks for, and note its answers."""
    probability = model.predict_proba(ASKED[columns]).astype(float)
    answers[name] = (probability[:, 1] if probability.shape[1] == 2 else probability).tolist()
    if name.endswith(".joblib"):
        joblib.dump(model, name, compress=9)
    else:
        getattr(model, "booster_", model).save_model(name)


def save_lightgbm(answers):
    import lightgbm

    def make(**options):
        small = {"n_estimators": 3, "num_leaves": 4, "learning_rate": 0.5, "n_jobs": 1}
        return lightgbm.LGBMClassifier(verbose=-1, **{**small, **options})

    for name, model in calibrated_models(make):
        save(f"calibrated_{name}.joblib", model, answers)
    if release(lightgbm) > (4, 6):  # the suite fits the rest afresh
        return
    columns = [*NUMBERS, "plan"]
    for suffix in ("txt", "joblib"):
        save(f"categories.{suffix}", make().fit(FIT[columns], FIT.label), answers, columns)
    text_labels = np.array(["low", "middle", "top"])[FIT.tier]
    save("classes.joblib", make(n_estimators=2).fit(FIT[NUMBERS], text_labels), answers)
    save("one_leaf.txt", make(min_split_gain=1e6).fit(FIT[NUMBERS], FIT.label), answers)
    some_leaves = make(n_estimators=4, min_split_gain=25).fit(FIT[NUMBERS], FIT.tier)
    save("one_leaf_classes.txt", some_leaves, answers)
    forest = make(boosting_type="rf", subsample=0.7, subsample_freq=1, zero_as_missing=True)
    save("forest.txt", forest.fit(FIT[NUMBERS], FIT.label), answers)
    stopped = make(n_estimators=20, learning_rate=1.5).fit(
        FIT[NUMBERS],
        FIT.label,
        eval_set=[(HELD_OUT[NUMBERS], HELD_OUT.label)],
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
    )
    save("stopped.joblib", stopped, answers)


def save_xgboost(answers):
    import xgboost

    def make(**options):
        small = {"n_estimators": 3, "max_depth": 2, "learning_rate": 0.5, "n_jobs": 1}
        return xgboost.XGBClassifier(verbosity=0, **{**small, **options})

    def fitted(label="label", **options):
        return make(**options).fit(FIT[NUMBERS], FIT[label])

    for name, model in calibrated_models(make):
        save(f"calibrated_{name}.joblib", model, answers)
    if release(xgboost) >= (3, 0):  # the suite fits the rest afresh
        return
    binary = "deprecated" if release(xgboost) >= (2, 1) else "bin"
    for suffix in ["json", binary, "joblib"] + ["ubj"] * (release(xgboost) >= (1, 6)):
        save(f"plain.{suffix}", fitted(base_score=0.3), answers)
    for suffix in ("json", binary, "joblib"):
        save(f"pruned.{suffix}", fitted(max_depth=3, gamma=6, tree_method="exact"), answers)
        save(f"missing.{suffix}", fitted(missing=0.0), answers)
        save(f"dart.{suffix}", fitted(booster="dart", rate_drop=0.5, one_drop=1), answers)
        save(f"linear.{suffix}", fitted(booster="gblinear", learning_rate=0.1), answers)
        stop = {"early_stopping_rounds": 2}
        in_fit, in_init = (stop, {}) if release(xgboost) < (1, 6) else ({}, stop)
        label = "tier" if suffix == binary else "label"
        stopped = make(n_estimators=20, learning_rate=2, num_parallel_tree=2, **in_init)
        watched = [(HELD_OUT[NUMBERS], HELD_OUT[label])]
        stopped.fit(FIT[NUMBERS], FIT[label], eval_set=watched, verbose=False, **in_fit)
        save(f"stopped.{suffix}", stopped, answers)
        if release(xgboost) < (1, 6):  # later releases take only the classes 0, 1, 2...
            named = make().fit(FIT[NUMBERS], np.array(["low", "middle", "top"])[FIT.tier])
            save(f"classes.{suffix}", named, answers)
    # Its predict_proba gives margins, so the answer is their sigmoid.
    save("logitraw.json", fitted(objective="binary:logitraw", base_score=0.3), answers)
    answers["logitraw.json"] = (1 / (1 + np.exp(-np.array(answers["logitraw.json"])))).tolist()
    if release(xgboost) >= (1, 6):
        columns = [*NUMBERS, "plan"]
        model = make(enable_categorical=True, tree_method="hist").fit(FIT[columns], FIT.label)
        save("categories.json", model, answers, columns)


def save_sklearn(answers):
    from sklearn import ensemble, tree

    models = {
        "tree": tree.DecisionTreeClassifier(max_depth=3),
        "forest": ensemble.RandomForestClassifier(3, max_depth=3),
        "extra_trees": ensemble.ExtraTreesClassifier(3, max_depth=3),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=3),
    }
    for name, model in models.items():
        columns = ["age"] if name in ("boosting", "extra_trees") else NUMBERS  # they took no NaN
        model.set_params(random_state=0).fit(FIT[columns], FIT.tier)
        save(f"{name}.joblib", model, answers, columns)


if __name__ == "__main__":
    found = {}
    {"lightgbm": save_lightgbm, "sklearn": save_sklearn, "xgboost": save_xgboost}[sys.argv[1]](
        found
    )
    lines = (f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in found.items())
    Path("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
