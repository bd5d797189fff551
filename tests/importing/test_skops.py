"""A skops file gives the numbers that it gave, and runs no code that the user has not named."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn.base
import skops.io
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import truerate
from tests.importing.test_import import NUMBERS, lgbm, night, xgb
from tests.projects import FEATURES, classifier, customers
from truerate import ModelError
from truerate.importing.saved import skops_files
from truerate.importing.saved.files import from_file

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


def dumped(project, thing, name="model.skops", **options):
    skops.io.dump(thing, project.folder / name, **options)
    return project.folder / name


def encoded():
    return make_column_transformer(
        (OneHotEncoder(), ["plan"]), (SimpleImputer(), make_column_selector("age|spend"))
    )


def resampled():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    return make_pipeline(encoded(), SMOTE(random_state=0), lgbm())


def cat():
    return pytest.importorskip("catboost").CatBoostClassifier(
        iterations=5, cat_features=["plan"], verbose=0, allow_writing_files=False, thread_count=1
    )


MODELS = {
    "lightgbm": lgbm,
    "xgboost": lambda: xgb(missing=40),
    "catboost": cat,
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=3),
    "pipeline": lambda: make_pipeline(encoded(), xgb()),
    "forest": lambda: make_pipeline(encoded(), RandomForestClassifier(3)),
    "resampled": resampled,
    "calibrated": lambda: CalibratedClassifierCV(lgbm(), cv=2, ensemble=False),
    "search": lambda: GridSearchCV(lgbm(), {"num_leaves": [4]}, scoring="roc_auc", cv=2),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_skops_file_scores_as_its_estimator_does(empty, kind):
    rows = customers()
    model = MODELS[kind]().fit(rows[FEATURES], rows.label)

    empty.adopt(dumped(empty, model), method=None if kind == "calibrated" else "none")

    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-7)
    assert truerate.models(empty.settings)[0].origin == {"file": "model.skops"}


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_calibrator_comes_in_a_compressed_dict_or_in_its_own_file(empty, is_apart):
    rows = customers()
    model = lgbm().fit(rows[NUMBERS].to_numpy(), rows.label)
    raw = model.predict_proba(rows[NUMBERS].to_numpy())[:, 1]
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(raw, rows.label)
    saved = {"model": model, "calibrator": None if is_apart else isotonic}
    saved["meta"] = {"features": NUMBERS}

    empty.adopt(
        dumped(empty, saved, "model.bin", compression=zipfile.ZIP_DEFLATED),
        calibrator=dumped(empty, isotonic) if is_apart else None,
        method=None,
    )

    assert_allclose(night(empty, rows)[:, 1], isotonic.predict(raw), atol=1e-9)


def test_the_release_of_scikit_learn_that_wrote_the_file_is_kept(empty, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(sklearn.base, "__version__", "1.5.2")
        path = dumped(empty, LogisticRegression().fit([[0], [1]], [0, 1]))

    assert from_file(path).sklearn_version == "1.5.2"


def test_other_code_is_named_and_loads_only_once_it_is_trusted(empty):
    rows = customers()
    model = make_pipeline(FunctionTransformer(np.fliplr), lgbm()).fit(rows[NUMBERS], rows.label)
    path = dumped(empty, model)

    with pytest.raises(ModelError, match=r"not trust: numpy.fliplr\. .* --trust numpy.fliplr$"):
        empty.adopt(path)
    empty.adopt(path, trust=["numpy.fliplr"])

    assert_allclose(night(empty, rows), model.predict_proba(rows[NUMBERS]), atol=1e-7)


@pytest.mark.parametrize("function", [np.load, pd.read_pickle])
def test_no_library_is_trusted_whole(empty, function):
    with pytest.raises(ModelError, match=f"not trust: .*{function.__name__}"):
        empty.adopt(classifier(), calibrator=dumped(empty, FunctionTransformer(function)))


def test_what_a_trusted_module_only_imports_is_not_trusted(empty):
    with zipfile.ZipFile(dumped(empty, np.fliplr)) as archive:
        schema = json.loads(archive.read("schema.json"))
    schema |= {"__module__": "sklearn.model_selection._split", "__class__": "signature"}
    with zipfile.ZipFile(empty.folder / "model.skops", "w") as archive:
        archive.writestr("schema.json", json.dumps(schema))

    with pytest.raises(ModelError, match=r"not trust: .*_split\.signature"):
        empty.adopt(empty.folder / "model.skops")


@pytest.mark.parametrize("damage", ["a pickle", "cut short"])
def test_a_file_that_is_skops_only_by_name_is_refused(empty, damage):
    path = dumped(empty, classifier())
    path.write_bytes(pickle.dumps(classifier()) if damage == "a pickle" else path.read_bytes()[:99])

    with pytest.raises(ModelError, match="not a skops file"):
        empty.adopt(path)


def test_the_limit_on_size_counts_unpacked_bytes(empty, monkeypatch):
    monkeypatch.setattr(skops_files, "MAX_MODEL_BYTES", 50_000)

    with pytest.raises(ModelError, match="unpacks to"):
        empty.adopt(dumped(empty, np.zeros(10_000), compression=zipfile.ZIP_DEFLATED))
