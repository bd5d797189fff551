"""Reasons under their texts, against LightGBM's own contributions."""

import numpy as np
from numpy.testing import assert_allclose

import truerate
from tests.projects import FEATURES, classifier, customers
from truerate.bundle.store import Store
from truerate.explaining.reasons import check_reason_texts

TEXTS = {"AGE": "Your profile", "plan": "Your profile"}


def test_features_that_share_a_text_add_up_and_only_pushes_towards_the_class_count(project):
    rows = customers()
    age, spend, plan, _ = classifier().predict(rows[FEATURES], pred_contrib=True).T
    sums = np.stack([age + plan, spend], axis=1)
    ranked, names = -np.sort(-sums), np.array(["Your profile", "spend"])[np.argsort(-sums)]

    found = truerate.load(project.set(reason_texts=TEXTS).settings).score(rows, reasons=3)

    assert set((ranked > 0).sum(axis=1)) == {0, 1, 2}
    for rank, pushes in enumerate((ranked > 0).T):
        name = f"reason_{rank + 1}"
        assert found[name].to_list() == np.where(pushes, names[:, rank], None).tolist()
        assert_allclose(found[f"{name}_shap"], np.where(pushes, ranked[:, rank], np.nan), atol=1e-5)
    assert found["reason_3"].null_count() == found["reason_3_shap"].null_count() == 600

    project.run()
    row = int(np.argmax(ranked[:, 1]))
    explained = truerate.explain_row(row, project.settings)
    assert [each.reason for each in explained.reasons] == names[row].tolist()


def test_a_misspelt_feature_and_one_without_a_text_are_warned_of(project):
    bundle = Store(project.settings).load()

    misspelt, bare = check_reason_texts(bundle, TEXTS | {"spent": "Low spending"})

    assert "names spent" in misspelt
    assert "nearest is spend" in misspelt
    assert "their names: spend." in bare
    assert check_reason_texts(bundle, TEXTS | {"spend": "Low spending"}) == []
    assert check_reason_texts(bundle, {}) == []
