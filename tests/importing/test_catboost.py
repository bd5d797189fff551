"""CatBoost stays in its own format, and its library gives the scores and the reasons."""

import catboost
import numpy as np
import pytest
from numpy.testing import assert_allclose

import truerate
from tests.importing.test_import import night, pickled
from tests.projects import FEATURES, customers
from truerate import DataError


def fitted(rows, columns=FEATURES, categories=("plan",), **options):
    model = catboost.CatBoostClassifier(
        10, cat_features=list(categories), verbose=0, allow_writing_files=False, **options
    )
    return model.fit(rows[columns], rows.label)


@pytest.mark.parametrize(
    ("n_classes", "loss"),
    [(2, "Logloss"), (2, "MultiClass"), (3, "MultiClass"), (3, "MultiClassOneVsAll")],
)
@pytest.mark.parametrize("saved_as", ["cbm", "pickle"])
def test_it_gives_its_librarys_probabilities_and_shap_values(empty, saved_as, n_classes, loss):
    rows = customers(n_classes=n_classes)
    model = fitted(rows, loss_function=loss)
    model.save_model(str(path := empty.folder / "model.cbm"))

    made = empty.set(chunk_rows=250, reasons=1).adopt(
        path if saved_as == "cbm" else pickled(empty, model)
    )

    assert made.fallback_reason is None
    assert [path.name for path in empty.folder.glob("artifacts/*/model.*")] == ["model.cbm"]
    assert_allclose(night(empty, rows), model.predict_proba(rows[FEATURES]), atol=1e-12)
    pool = catboost.Pool(rows[FEATURES], cat_features=["plan"])
    theirs = model.get_feature_importance(pool, "ShapValues").reshape(len(rows), -1, 4)
    theirs = np.diff(theirs, axis=1) if theirs.shape[1] == 2 else theirs
    loaded = truerate.load(empty.settings)
    for output, (name, ours) in enumerate(loaded.shap(rows).items()):
        assert_allclose(ours.to_numpy(), theirs[:, output, :-1], atol=1e-6)
        assert loaded.base_margins[name] == pytest.approx(theirs[0, output, -1])
    scores = empty.scores()
    output = 0 if n_classes == 2 else scores.predicted_class
    pushes = theirs[np.arange(len(rows)), output, :-1]
    strongest = pushes.max(axis=1)
    assert_allclose(scores.reason_1_shap, np.where(strongest > 0, strongest, np.nan), atol=1e-6)


@pytest.mark.parametrize("with_data", [False, True])
def test_numbers_and_booleans_are_the_categories_that_they_were_in_training(empty, with_data):
    rows = customers()
    rows = rows.assign(is_basic=rows.plan == "basic", band=rows.age // 20)
    columns = ["is_basic", "band"]
    model = fitted(rows, columns, columns)
    empty.adopt(model, method="none", **({"data": rows} if with_data else {}))

    found = night(empty, rows.astype({"band": float}))

    assert_allclose(found, model.predict_proba(rows[columns]), atol=1e-12)


def test_with_levels_from_data_a_broken_feed_is_seen_and_a_null_is_named(empty):
    rows = customers().astype({"plan": str})
    empty.adopt(fitted(rows), data=rows)

    with pytest.raises(DataError, match="plan has categories that the model never saw"):
        empty.write(rows.assign(plan=rows.plan.str.upper())).run()
    with pytest.raises(DataError, match=r"plan has NULLs.*coalesce"):
        empty.write(rows.assign(plan=rows.plan.mask(rows.id == 5))).run()
