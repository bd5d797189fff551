"""A value reaches a model in the form that it had in training, folded or still a pickle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from tests.importing.test_import import night
from tests.projects import customers, day
from truerate import DataError, ModelError

COLUMNS = ["age", "plan"]


def with_square(frame):
    return frame.assign(square=frame.age**2 / 1000)


def encoded(*text_steps):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (make_pipeline(*text_steps, encoder), ["plan"]), (SimpleImputer(), ["age"])
    )


KINDS = {
    "folded": lambda steps: make_pipeline(steps, LogisticRegression()),
    "pickle": lambda steps: make_pipeline(steps, GaussianNB()),
    "folds of a pickle": lambda steps: CalibratedClassifierCV(make_pipeline(steps, GaussianNB())),
    "behind the user's own step": lambda steps: make_pipeline(
        FunctionTransformer(with_square), steps, LogisticRegression()
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def rows_with(plans):
    rows = customers()
    return rows.assign(plan=pd.Series(np.array(plans, object)[rows.plan.cat.codes], dtype=object))


def adopted(project, kind, steps, rows, columns=COLUMNS, **options):
    model = KINDS[kind](steps).fit(rows[columns], rows.label)
    assert (project.adopt(model, **options).fallback_reason is None) == (kind == "folded")
    return model.predict_proba(rows[columns])


@each_kind
@pytest.mark.parametrize(("trained", "arrives"), [(str, int), (str, float), (int, str)])
def test_levels_match_whatever_type_they_arrive_in(empty, kind, trained, arrives):
    rows = rows_with([10, 20, 30]).astype({"plan": trained})
    expected = adopted(empty, kind, encoded(SimpleImputer(strategy="most_frequent")), rows)

    found = night(empty, rows.astype({"plan": int}).astype({"plan": arrives}))

    assert_allclose(found, expected, atol=1e-12)


@each_kind
@pytest.mark.parametrize("null", [None, np.nan])
def test_null_is_the_missing_value_that_the_encoder_learnt(empty, kind, null):
    rows = rows_with([null, "gold", "silver"])

    expected = adopted(empty, kind, encoded(), rows)

    assert_allclose(night(empty, rows), expected, atol=1e-12)


@each_kind
def test_a_broken_feed_is_seen_behind_an_imputer(empty, kind):
    rows = rows_with(["basic", "gold", "silver"])
    adopted(empty, kind, encoded(SimpleImputer(strategy="constant")), rows)

    with pytest.raises(DataError, match="plan has categories that the model never saw in 100%"):
        empty.write(rows.assign(plan=rows.plan.str.upper())).run()


@each_kind
def test_drift_tells_unseen_from_null_in_the_raw_column(empty, kind):
    rows = rows_with(["basic", "gold", "silver"])
    adopted(empty, kind, encoded(SimpleImputer(strategy="constant")), rows, data=rows)
    changed = rows.plan.mask(rows.id < 60).mask(rows.id >= 480, "platinum")

    empty.write(rows).run()
    empty.write(rows.assign(plan=changed)).run(day(1))

    drift = empty.sql("from feature_drift where feature = 'plan' order by score_date")
    assert drift.select("null_share", "unseen_share").rows() == [(0, 0), (0.1, 0.2)]
    assert drift["psi"][0] == pytest.approx(0) and drift["psi"][1] > 1


@pytest.mark.parametrize("kind", ["folded", "pickle", "folds of a pickle"])
def test_a_column_that_the_model_drops_is_not_demanded(empty, kind):
    rows = rows_with(["basic", "gold", "silver"])

    expected = adopted(empty, kind, encoded(), rows, columns=["label", *COLUMNS, "region"])

    assert_allclose(night(empty, rows[["id", *COLUMNS]]), expected, atol=1e-12)


def with_plan_names(frame):
    return frame.assign(plan=frame.plan.map({10: "basic", 20: "gold", 30: "silver"}))


def test_levels_that_the_users_own_step_makes_are_not_taken_for_the_raw_columns(empty):
    rows = rows_with([10, 20, 30]).astype({"plan": int})
    model = make_pipeline(FunctionTransformer(with_plan_names), encoded(), LogisticRegression())
    empty.adopt(model.fit(rows[COLUMNS], rows.label))

    assert_allclose(night(empty, rows), model.predict_proba(rows[COLUMNS]), atol=1e-12)


def parsed(frame):
    domain = frame.email.str.split("@").map(lambda parts: len(parts[1]))
    return np.column_stack([domain, frame.joined.dt.month, frame.code.str.startswith("1")])


def test_a_pickle_that_cannot_be_checked_is_refused_until_data_shows_its_columns(empty):
    rows = customers().assign(
        email=lambda x: "private" + x.id.astype(str) + "@" + x.plan.astype(str),
        joined=lambda x: pd.Timestamp("2020-01-01") + pd.to_timedelta(x.id, "D"),
        code=lambda x: (x.age // 5).astype(str),
    )
    columns = ["email", "joined", "code"]
    model = make_pipeline(FunctionTransformer(parsed), GaussianNB()).fit(rows[columns], rows.label)

    with pytest.raises(ModelError, match=r"a night could not check it\. Give --data"):
        empty.adopt(model)
    empty.adopt(model, data=rows, method="none")

    found = night(empty, rows.astype({"joined": str, "code": int}))
    assert_allclose(found, model.predict_proba(rows[columns]), atol=1e-12)
    manifest = next(empty.folder.glob("artifacts/*/manifest.json")).read_text()
    assert "private" not in manifest and "aaaaaaa1@aaa" in manifest


class Shift(TransformerMixin, BaseEstimator):
    by = 0  # as a constant in the user's package

    def fit(self, frame, labels):
        self.feature_names_in_ = frame.columns.to_numpy()
        return self

    def transform(self, frame):
        return frame + self.by


def test_a_pickle_whose_code_has_changed_since_import_scores_no_night(empty, monkeypatch):
    rows = customers()
    empty.write(rows).adopt(make_pipeline(Shift(), GaussianNB()).fit(rows[["age"]], rows.label))
    monkeypatch.setattr(Shift, "by", 5)

    with pytest.raises(ModelError, match="answers here differ"):
        empty.run()


def centred(frame):
    return frame - frame.mean()


def test_a_pickle_whose_answer_depends_on_the_other_rows_is_refused(empty):
    rows = customers()
    model = make_pipeline(FunctionTransformer(centred), GaussianNB())

    with pytest.raises(ModelError, match="would depend on its chunks"):
        empty.adopt(model.fit(rows[["age"]], rows.label))
