"""`import` honours a booster's missing value and rounds, and names what it cannot take."""

import joblib
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.preprocessing import StandardScaler

from tests.importing.facts.models import (
    FIT,
    NUMBERS,
    ROWS,
    continued,
    fitted,
    lgbm,
    own_probability,
    scores,
    trained_on_sparse,
    xgb,
)
from tests.projects import FEATURES, classifier
from truerate import ModelError

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


@pytest.mark.parametrize("make", [xgb, lambda: CalibratedClassifierCV(xgb(), cv=2)])
def test_a_pickled_xgboost_of_a_sparse_matrix_takes_missing_0(empty, make):
    model, rows, expected = trained_on_sparse(make())
    joblib.dump(model, empty.folder / "model.pkl")

    empty.adopt(empty.folder / "model.pkl", features=NUMBERS, missing=0)

    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-6)


def test_the_command_says_how_many_rounds_of_how_many_it_uses(empty):
    booster, n_best = continued()
    booster.save_model(empty.folder / "model.json")
    n_rounds = booster.num_boosted_rounds()

    imported = empty.cli("import", "model.json", "--method", "none")

    assert f"It uses {n_best} of {n_rounds} rounds." in imported.stdout
    assert f"--rounds {n_rounds}" in imported.stderr
    expected = booster.predict(xgboost.DMatrix(ROWS[NUMBERS]), iteration_range=(0, n_best))
    assert_allclose(scores(empty)["probability"], expected, atol=1e-7)


@pytest.mark.parametrize("name", ["m.json", "m.ubj", "xgb.pkl", "m.txt", "lgbm.pkl"])
def test_rounds_says_how_many_to_use(empty, name):
    path = empty.folder / name
    if name in ("m.txt", "lgbm.pkl"):
        model = lgbm(n_estimators=10).fit(FIT[FEATURES], FIT.label)
        expected = model.predict_proba(ROWS[FEATURES], num_iteration=4)[:, 1]
    else:
        model = xgb(enable_categorical=True).fit(FIT[FEATURES], FIT.label)
        expected = model.predict_proba(ROWS[FEATURES], iteration_range=(0, 4))[:, 1]
    joblib.dump(model, path) if ".pkl" in name else getattr(model, "booster_", model).save_model(
        path
    )
    with pytest.raises(ModelError, match="--rounds from 1 to 10"):
        empty.adopt(path, rounds=11)

    assert empty.adopt(path, rounds=4).notes == ("It uses 4 of 10 rounds.",)
    assert_allclose(scores(empty)["probability"], expected, atol=1e-7)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("is_even", [False, True])
def test_lightgbm_trained_with_an_offset_gets_a_warning(empty, caplog, has_offset, is_even):
    rows = FIT.groupby("label").head(200) if is_even else FIT
    offset = rows.age / 20 - 3 if has_offset else None

    empty.adopt(lgbm().fit(rows[NUMBERS], rows.label, init_score=offset))

    assert ("init_score" in caplog.text) == has_offset


def test_lightgbm_that_stops_summing_trees_early_keeps_its_numbers(empty):
    early = {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 2}
    model = fitted(lgbm(**early))

    empty.adopt(model)

    assert_allclose(scores(empty)["probability"], own_probability(model), atol=1e-12)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize("dump_format", ["text", "json"])
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_a_dump_is_refused_by_name(empty, booster, dump_format):
    model = fitted(xgb(booster=booster, max_depth=None)).get_booster()
    model.dump_model(empty.folder / "dump", dump_format=dump_format)

    with pytest.raises(ModelError, match=r"dump_model.*save_model"):
        empty.adopt(empty.folder / "dump")


def test_xgboosts_configuration_is_refused_by_name(empty):
    (empty.folder / "m.json").write_text(fitted(xgb()).get_booster().save_config())

    with pytest.raises(ModelError, match=r"save_config.*save_model"):
        empty.adopt(empty.folder / "m.json")


def test_what_a_saved_dict_holds_besides_is_named(empty, caplog):
    empty.adopt({"model": classifier(), "scaler": StandardScaler()})

    assert "and not scaler" in caplog.text
