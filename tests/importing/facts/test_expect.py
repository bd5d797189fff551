"""`import --expect` refuses a model that does not reproduce the user's probabilities."""

import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

from tests.importing.facts.models import (
    NUMBERS,
    ROWS,
    continued,
    lgbm,
    platt_on_margins,
    scores,
    trained_on_sparse,
    with_ordered_category,
    xgb,
)
from tests.projects import FEATURES, classifier, customers
from truerate import DataError, ModelError, SettingsError

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


def answered(model=None, rows=ROWS):
    answers = (model or classifier()).predict_proba(rows[FEATURES])[:, 1]
    return rows.assign(p=answers).drop(columns="label")


@pytest.mark.parametrize("float_format", ["%.17g", "%.6f", "%.3f", "%.3g"])
def test_expect_takes_a_rounded_column_and_needs_no_label(empty, float_format):
    rows = answered()
    rows.assign(p=[float_format % p for p in rows.p]).to_csv(empty.folder / "p.csv", index=False)

    made = empty.adopt(data=empty.folder / "p.csv", expect="P", method="none")

    assert made.notes[0].startswith("It reproduces P on 900 rows")


def test_expect_refuses_one_wrong_row_and_saves_nothing(empty):
    rows = answered()
    rows.loc[7, "p"] += 1e-4
    empty.write(rows, "p.parquet")
    classifier().booster_.save_model(empty.folder / "m.txt")

    refused = empty.cli(
        "import", "m.txt", "--data", "p.parquet", "--expect", "p", "--method", "none"
    )

    assert refused.returncode == 2
    assert re.search(
        r"1 of 900 rows differ, by up to 0\.0001.*--levels.*init_score", refused.stderr
    )
    assert not list(empty.folder.glob("artifacts/*"))


def test_expect_is_checked_before_a_new_calibrator_is_fitted(empty):
    rows = customers(2000, shift=-1.5)

    made = empty.adopt(data=answered(rows=rows).assign(label=rows.label), expect="p")

    assert made.method == "beta"
    assert scores(empty, rows)["probability"].mean() == pytest.approx(rows.label.mean(), abs=1e-3)


@pytest.mark.parametrize("form", ["lists", "columns"])
def test_expect_for_many_classes(empty, form):
    def rows(answers):
        if form == "lists":
            return ROWS.assign(p=list(answers))
        return ROWS.join(pd.DataFrame(answers).add_prefix("p_"))

    answers = classifier(3).predict_proba(ROWS[FEATURES])
    with pytest.raises(ModelError, match="--classes"):
        empty.adopt(classifier(3), data=rows(answers[:, ::-1]), expect="p", method="none")

    assert empty.adopt(classifier(3), data=rows(answers), expect="p", method="none").is_current


def test_expect_names_the_one_flag_that_makes_the_answers_agree(empty):
    sparse, rows, expected = trained_on_sparse(xgb())
    with pytest.raises(ModelError, match="With --missing 0 it does"):
        empty.adopt(sparse, features=NUMBERS, data=rows.assign(p=expected), expect="p")

    booster, _ = continued()
    rows = ROWS.assign(p=booster.predict(xgboost.DMatrix(ROWS[NUMBERS])))
    with pytest.raises(ModelError, match=f"With --rounds {booster.num_boosted_rounds()} it does"):
        empty.adopt(booster, data=rows, expect="p")

    with pytest.raises(ModelError, match="--positive 0"):
        empty.adopt(data=answered().assign(p=lambda r: 1 - r.p), expect="p")


def test_expect_settles_what_a_calibrator_was_fitted_on(empty):
    saved, expected = platt_on_margins()

    empty.adopt(saved, data=ROWS.assign(p=expected), expect="p")

    assert_allclose(scores(empty)["probability"], expected, atol=1e-9)


def test_expect_settles_whose_levels_they_are(empty):
    rows, columns = with_ordered_category([3, 6, 12], 3), ["age", "months", "zone"]
    model = lgbm().fit(rows[columns], rows.label, categorical_feature=["zone"])
    expected = model.predict_proba(rows[columns])[:, 1]
    with pytest.raises(ModelError, match="--levels"):
        empty.adopt(model, data=rows)

    empty.adopt(model, data=rows.assign(p=expected), expect="p", method="none")

    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        (lambda: {"data": answered(), "expect": "q"}, DataError, "needs the column q"),
        (lambda: {"data": answered(), "expect": "age"}, DataError, "outside 0 to 1"),
        (lambda: {"data": answered(), "expect": "region"}, DataError, "not hold probabilities"),
        (lambda: {"data": answered().assign(p=np.nan), "expect": "p"}, DataError, "missing"),
        (lambda: {"data": answered(), "expect": "p"}, SettingsError, "label.*--method none"),
        (lambda: {"expect": "p"}, SettingsError, "Give --data"),
        (lambda: {"calibrator_input": "margin"}, ModelError, "no calibrator"),
    ],
)
def test_a_mistaken_option_is_named(empty, options, error, cause):
    with pytest.raises(error, match=cause):
        empty.adopt(**options())
