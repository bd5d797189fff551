"""What an alert names."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from tests.projects import DAY, day
from truerate.monitoring import movers
from truerate.project import open_project

LEVELS = {"rare": (-4.5, 0.5, 20_000), "sharp": (-1, 2.5, 20_000), "even": (0, 0.3, 20_000)}
LEVELS |= {f"small {i}": (-3, 1, 40) for i in range(20)}


def evidence(seed, shifts, n_dates=1):
    """Return segments of unlike base rates, spreads and sizes. Every date has the same rows."""
    rng, rows = np.random.default_rng(seed), []
    for name, (middle, spread, n) in LEVELS.items():
        margin = rng.normal(middle, spread, n)
        p, happened = expit(margin), rng.random(n) < expit(margin + shifts.get(name, shifts[...]))
        rows.append(
            {"class": "1", "segment": "kind", "segment_value": name, "n_labelled": n}
            | {"predicted_mean_labelled": p.mean(), "predicted_variance": np.mean(p * (1 - p))}
            | {"actual_rate": happened.mean()}
        )
    pieces = [(day(n), pa.Table.from_pylist(rows)) for n in range(n_dates)]
    return SimpleNamespace(rows=lambda *_: pieces, details=SimpleNamespace(model_id="m"))


@pytest.fixture
def ask(empty, monkeypatch):
    monkeypatch.setattr(movers, "read_drift", lambda *_, **__: [])
    with open_project(empty.set(horizon_days=30).settings) as project:
        yield lambda found, sign: movers.what_moved(project, found, DAY, day(9), "1", sign)


@pytest.mark.parametrize(("shift", "n_dates"), [(0.3, 1), (1, 1), (-1, 1), (1, 10)])
def test_segments_that_moved_alike_are_not_named(ask, shift, n_dates):
    texts = [ask(evidence(seed, {...: shift}, n_dates), np.sign(shift)) for seed in range(40)]

    assert sum(map(bool, texts)) <= 1  # one in a hundred is allowed


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", ["rare", "sharp", "even"])
def test_the_segment_that_moved_further_is_named_alone(ask, name, sign):
    found = evidence(0, {...: 0.2 * sign, name: 1.2 * sign})

    assert ask(found, sign).startswith(f"The gap stands out where kind is {name} (")
    assert ask(found, sign).count("kind is") == 1
    assert ask(found, 0) == ""


def test_a_failure_costs_only_its_own_sentence(ask, monkeypatch, caplog):
    monkeypatch.setattr(movers, "read_drift", lambda *_, **__: 1 / 0)

    assert "kind is even" in ask(evidence(0, {...: 0, "even": 1}), 1)
    assert "division by zero" in caplog.text
