"""Figures from cells, against scikit-learn."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from truerate.monitoring.cells import EXACT_STEPS, read_cells
from truerate.monitoring.statistics import figures
from truerate.warehouse.session import open_session


@pytest.mark.parametrize("batch_rows", [7, 100, 65_536])
def test_every_group_is_whole_however_the_cells_arrive(empty, monkeypatch, batch_rows):
    rng, n_rows = np.random.default_rng(batch_rows), 600
    values = rng.choice(np.array([None, "", "a", "b"]), n_rows)
    p = rng.uniform(0.02, 0.98, n_rows).round(2)  # with ties
    y, is_unlabelled = rng.random(n_rows) < p, rng.random(n_rows) < 0.1
    rows = pa.table(
        {"segment_value": values, "probability": p, "happened": pa.array(y, mask=is_unlabelled)}
    )

    with open_session(empty.settings) as session:
        stream = session.stream
        monkeypatch.setattr(session, "stream", lambda select: stream(select, batch_rows))
        outcomes = f"""
            select *, probability as raw_probability, true as matched, true as is_compared
            from {session.register(rows)}
        """
        pieces = list(read_cells(session, outcomes, steps=EXACT_STEPS, by_segment=True))

    groups = [value for cells in pieces for value in cells.segment_values.to_pylist()]
    found = pa.concat_tables(pa.table(figures(cells)) for cells in pieces).to_pylist()
    assert groups == [None, "", "a", "b", None]  # all rows, and then each value
    for number, (value, row) in enumerate(zip(groups, found, strict=True)):
        inside = np.array([number == 0 or each == value for each in values])
        own_y, own_p = y[inside & ~is_unlabelled], p[inside & ~is_unlabelled]
        false_rate, true_rate, _ = metrics.roc_curve(own_y, own_p)
        assert (row["n_scored"], row["n_labelled"]) == (inside.sum(), len(own_y))
        assert row["auc"] == pytest.approx(metrics.roc_auc_score(own_y, own_p))
        assert row["ks"] == pytest.approx(max(true_rate - false_rate))
        assert row["brier"] == pytest.approx(metrics.brier_score_loss(own_y, own_p))
        assert row["log_loss"] == pytest.approx(metrics.log_loss(own_y, own_p))
