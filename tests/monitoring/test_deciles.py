"""The `deciles` table."""

import numpy as np
import pytest

from tests.projects import DAY, FEATURES, classifier, customers, day
from truerate.monitoring.statistics import Ties, deciles


def deciles_of(*ties):
    """Return the deciles of (probability, rows with the outcome, rows without)."""
    p, positives, negatives = np.array(ties).T
    n = positives + negatives
    found = deciles(Ties(np.zeros(len(p), int), n, positives, n * p, n * p * (1 - p)))
    return list(zip(*found.values(), strict=True))


def test_a_tie_is_shared_between_the_deciles_that_it_straddles():
    first, second, *rest = deciles_of((0.8, 2, 1), (0.2, 0, 17))

    assert first == pytest.approx((1, 2, 0.8, 0.16, 2 / 3))
    assert second == pytest.approx((2, 2, 0.5, 0.16, 1 / 3))
    assert rest == [pytest.approx((n, 2, 0.2, 0.16, 0)) for n in range(3, 11)]


def test_two_rows_leave_eight_deciles_empty():
    found = deciles_of((0.8, 1, 0), (0.2, 0, 1))

    assert [row[1] for row in found] == [1, 0, 0, 0, 0, 1, 0, 0, 0, 0]
    assert found[1] == pytest.approx((2, 0, np.nan, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_labelled_date_has_the_deciles_of_its_sorted_rows(watched, n_classes):
    rows, model = customers(1000, n_classes=n_classes), classifier(n_classes)
    watched.set(segments=["region"]).write(rows).adopt(model)
    watched.run()
    assert watched.sql("from deciles").is_empty()

    watched.monitor(day(1))

    last = n_classes - 1
    scored = rows.assign(p=model.predict_proba(rows[FEATURES])[:, last], y=rows.label == last)
    scored["y"] = scored.groupby("p").y.transform("mean")  # over every order of tied rows
    p, y = scored.sort_values("p", ascending=False)[["p", "y"]].to_numpy().T.reshape(2, 10, 100)
    found = watched.sql(f"from deciles where class = '{last}' order by decile")
    assert found.select("score_date", "n_labelled").rows() == [(DAY, 100)] * 10
    np.testing.assert_allclose(
        found.select("predicted_mean", "predicted_variance", "actual_rate").to_numpy().T,
        np.mean([p, p * (1 - p), y], axis=2),
    )
