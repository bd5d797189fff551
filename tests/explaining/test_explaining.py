"""Importances and reasons, against the library's own."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

import truerate
from tests.projects import DAY, FEATURES, classifier, customers, day
from truerate import DataError, ModelError


def contributions(rows, n_classes=2):
    """Rows by outputs by features, with the base last."""
    return (
        classifier(n_classes).predict(rows[FEATURES], pred_contrib=True).reshape(len(rows), -1, 4)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_api_returns_the_whole_matrix(project, n_classes):
    project.set(chunk_rows=250).adopt(classifier(n_classes))
    model, expected = truerate.load(project.settings), contributions(customers(), n_classes)

    values = model.shap(customers())

    assert [each.columns for each in values.values()] == [FEATURES] * expected.shape[1]
    assert_allclose(np.stack(list(values.values()), axis=1), expected[..., :3], atol=1e-5)
    assert_allclose(list(model.base_margins.values()), expected[0, :, 3])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_reasons_push_towards_the_assigned_or_else_the_likeliest_class(project, n_classes):
    thresholds = dict.fromkeys(map(str, range(n_classes)), 0.7) | {"1": 0.3}
    project.set(reasons=4, decision={"thresholds": thresholds}).adopt(classifier(n_classes))

    project.run()

    scores = project.scores()
    likeliest = scores.filter(like="probability").to_numpy().argmax(axis=1)
    outputs = np.where(scores.predicted_class.isna(), likeliest, scores.predicted_class).astype(
        int
    ) * (n_classes > 2)
    expected = contributions(customers(), n_classes)[np.arange(600), outputs, :3]
    ranked = -np.sort(-expected)
    pushes = np.where(ranked > 0, ranked, np.nan)
    assert_allclose(scores.filter(regex="[123]_shap"), pushes, atol=1e-5)
    first = np.where(ranked[:, 0] > 0, np.array(FEATURES)[expected.argmax(axis=1)], None).tolist()
    assert scores.reason_1.fillna("").tolist() == [name or "" for name in first]
    assert scores.reason_4.isna().all()  # there are only three features
    assert (
        truerate.load(project.settings).score(customers(), reasons=1)["reason_1"].to_list() == first
    )


def test_importances_agree_with_the_library_overall_and_add_up_by_class(project):
    project.adopt(classifier(3))

    found = {(i.class_name, i.feature): i for i in truerate.explain(project.settings)}

    booster, shap = classifier(3).booster_, np.abs(contributions(customers(), 3)).mean(axis=0)
    for index, name in enumerate(FEATURES):
        assert found[None, name].splits == booster.feature_importance("split")[index]
        assert found[None, name].gain == pytest.approx(
            booster.feature_importance("gain")[index], rel=1e-5
        )
        assert sum(found[c, name].splits for c in "012") == found[None, name].splits
        assert [found[c, name].mean_abs_shap for c in "012"] == pytest.approx(
            shap[:, index], abs=1e-5
        )


def test_a_row_is_explained_under_its_own_version_while_its_features_stand(project):
    project.run()
    project.adopt(classifier(3))

    why = truerate.explain_row(7, project.settings, date=DAY)

    expected = dict(zip(FEATURES, contributions(customers())[7, 0], strict=False))
    assert {each.feature: each.shap for each in why.contributions} == pytest.approx(
        expected, abs=1e-5
    )
    assert why.base_margin + sum(expected.values()) == pytest.approx(why.margin)
    with pytest.raises(DataError, match="No row with the id 7 was scored on 2024-03-02"):
        truerate.explain_row(7, project.settings, date=day(1))
    with pytest.raises(DataError, match="no longer give the margin"):
        truerate.explain_row(7, project.write(customers(seed=1)).settings, date=DAY)


def test_a_model_that_the_engine_cannot_express_is_refused_before_the_night(project):
    rows = customers()
    project.adopt(
        lightgbm.LGBMClassifier(linear_tree=True, verbosity=-1).fit(rows[FEATURES], rows.label)
    )

    with pytest.raises(ModelError, match="because it has linear trees"):
        project.set(reasons=1).run()
