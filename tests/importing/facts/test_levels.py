"""`import` gives LightGBM's levels to their own columns, or refuses and asks for `--levels`."""

import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV

from tests.importing.facts.models import (
    FIT,
    lgbm,
    scores,
    with_ordered_category,
)
from tests.projects import FEATURES, PLANS
from truerate import ModelError

pytestmark = pytest.mark.filterwarnings("ignore:.*feature names")


@pytest.mark.parametrize(
    "columns", [["age", "months", "zone"], ["zone", "shop", "months"], ["zone", "plan", "months"]]
)
@pytest.mark.parametrize(
    ("months", "n_zones"),
    [([0, 1, 2, 6, 12, 24], 3), ([3, 6, 12], 3), ([0, 1, 2, 6, 12, 24, 36], 3), (list("SMLX"), 3)],
)
def test_an_ordered_categorys_levels_never_go_to_a_column_of_codes(empty, columns, months, n_zones):
    rows = with_ordered_category(months, n_zones)
    coded = [name for name in columns if name in ("zone", "shop", "plan")]
    model = lgbm().fit(rows[columns], rows.label, categorical_feature=coded)
    for too_little in ({}, {"zone": None}):
        with pytest.raises(ModelError, match="--levels"):
            empty.adopt(model, levels=too_little)

    levels = {"months": months, "plan": PLANS}
    empty.adopt(model, levels={name: levels[name] for name in columns if name in levels})

    expected = model.predict_proba(rows[columns])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


def test_levels_inside_a_pickle_are_not_mispaired_either(empty):
    months, columns = [0, 1, 2, 6, 12, 24], ["age", "months", "zone"]
    rows = with_ordered_category(months, 3)
    model = CalibratedClassifierCV(lgbm(), cv=2)
    model.fit(rows[columns], rows.label, categorical_feature=["zone"])
    with pytest.raises(ModelError, match="--levels"):
        empty.adopt(model, method=None)

    empty.adopt(model, method=None, levels={"months": months})

    expected = model.predict_proba(rows[columns])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


@pytest.mark.parametrize("levels", [PLANS, [0, 1, 2]])
def test_a_count_with_as_many_values_as_a_category_has_levels_raises_no_doubt(empty, levels):
    rows = FIT.assign(children=FIT.id % 3, plan=FIT.plan.cat.rename_categories(levels))
    model = lgbm().fit(rows[["children", *FEATURES]], rows.label)

    empty.adopt(model)

    expected = model.predict_proba(rows[["children", *FEATURES]])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)


def test_data_can_show_that_a_count_is_no_ordered_category(empty):
    rows = FIT.assign(children=FIT.id % 3, plan=FIT.plan.cat.rename_categories([1, 2, 3]))
    model = lgbm().fit(rows[["children", *FEATURES]], rows.label)
    with pytest.raises(ModelError, match=r"look at children.*--levels"):
        empty.adopt(model)

    empty.adopt(model, data=rows, method="none")

    expected = model.predict_proba(rows[["children", *FEATURES]])[:, 1]
    assert_allclose(scores(empty, rows)["probability"], expected, atol=1e-12)
