"""A quick run of benchmarks/challengers.py."""

import numpy as np
import pytest

from benchmarks.challengers import GAIN_ERROR, World, verdicts


def test_equally_good_models_are_rarely_told_apart():
    rng = np.random.default_rng(1)
    worlds = [World(), World("panel", 30, shock=0.15, lean=0.15), World("repeated")]

    for world in worlds:
        found, _ = verdicts(world, [1, 3, 14], 500, 100, rng)
        assert (found != "unclear").mean() <= 0.05


@pytest.mark.parametrize("world", [("new", 1), ("new", 30), ("panel", 1)])
def test_a_gain_of_two_percent_is_found_in_most_runs(world):
    worse = World(*world, published_error=GAIN_ERROR)

    found, gain = verdicts(worse, [14], 5000, 30, np.random.default_rng(1))

    assert gain == pytest.approx(0.02, abs=0.004)
    assert (found == "better").mean() > 0.5
