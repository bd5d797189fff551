"""The example in the docstring of `truerate.engine.margins`, step by step."""

from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_allclose

from truerate.engine.forest import Forest
from truerate.engine.jit import Arguments, Integer, Kernel, Memory, Target
from truerate.engine.leaves import GROUP, find_leaves
from truerate.engine.margins import MarginsArguments, margins_kernel, plan_margins
from truerate.engine.mask_plan import BLOCK, MASK_BYTES, NO_ROWS, WORDS, plan_masks
from truerate.engine.masks import CountArguments, MaskArguments, Source
from truerate.engine.runner import Engine

X = np.array([0.5, 2, 5, np.nan, 3])
# Node 0 asks "x > 1 or NaN?", and node 2 asks "x > 3?". Nodes 1, 3 and 4 are the leaves.
FOREST = Forest(
    n_features=1,
    base=np.zeros(1),
    roots=np.array([0]),
    outputs=np.array([0]),
    left=np.array([1, -1, 3, -1, -1]),
    right=np.array([2, -1, 4, -1, -1]),
    feature=np.zeros(5, np.int64),
    nan_right=np.array([True, False, False, False, False]),
    n_cuts=np.array([1, 0, 1, 0, 0]),
    cuts=np.array([1.0, 3.0]),
    value=np.array([0.0, 10, 0, 20, 30]),
    cover=np.array([4.0, 2, 2, 1, 1]),
    gain=np.zeros(5),
)


def bits(masks):
    """Return each mask's bits for the five rows. Row r is bit r // 64 of byte r % 64."""
    return (masks.view(np.uint8).reshape(-1, MASK_BYTES)[:, : len(X)] & 1).tolist()


@pytest.fixture
def after():
    """The kernel's arguments after a call, when its scratch still holds the masks and slots."""
    masks = plan_masks(FOREST, edges={})
    plan = plan_margins(FOREST, masks)
    source = Source(address=[X.ctypes.data], stride=[X.strides[0]], itemsize=[X.itemsize])
    nothing = np.empty(0, np.int64)
    arguments = MarginsArguments(
        masking=MaskArguments(
            n_rows=len(X),
            n_inputs=1,
            sources=source.table(np.int64),
            tables=masks.tables,
            masks=np.zeros(masks.n_masks * WORDS, np.int32),
        ),
        tables=plan.tables,
        slots=np.zeros(plan.most_slots * WORDS, np.int32),
        counting=CountArguments(n_counted=0, counted=nothing, counts=nothing),
        padded_rows=BLOCK,
        margins=np.zeros(BLOCK),
    )
    margins_kernel(FOREST.base.dtype, Target.host())(arguments)
    return arguments


def test_each_cut_has_a_mask_of_the_rows_above_it(after):
    assert bits(after.masking.masks) == [
        [0, 0, 0, 0, 0],  # no rows
        [1, 1, 1, 1, 1],  # all rows
        [1, 1, 1, 0, 1],  # has a number
        [0, 1, 1, 0, 1],  # x > 1
        [0, 0, 1, 0, 0],  # x > 3
        [0, 0, 0, 1, 0],  # is NaN
    ]


def test_each_split_is_a_move_into_a_new_slot(after):
    assert (after.tables.moves[1:3] // WORDS).tolist() == [[0, 3, 5], [1, 4, NO_ROWS]]
    assert after.tables.values[0, :3].tolist() == [10, 20, 30]


def test_each_row_ends_in_the_slot_of_its_leaf(after):
    leaves = [[1, 0, 0, 0, 0], [0, 1, 0, 1, 1], [0, 0, 1, 0, 0]]
    padding = [[0, 0, 0, 0, 0]] * (GROUP - len(leaves))

    assert bits(after.slots) == leaves + padding


def test_the_slots_become_a_leaf_number_for_each_row(after):
    class LeafArguments(Arguments[Integer, Memory]):
        n_slots: Integer
        slots: Annotated[Memory, np.int32]
        leaves: Annotated[Memory, np.uint8]

    def write(code, args):
        find_leaves(code, args.slots, args.n_slots, args.leaves)

    kernel, leaves = Kernel(write, LeafArguments, Target.host()), np.zeros(BLOCK, np.uint8)
    kernel(LeafArguments(n_slots=GROUP, slots=after.slots, leaves=leaves))

    assert leaves[: len(X)].tolist() == [0, 1, 2, 1, 1]


def test_each_row_gets_the_value_of_its_leaf(after):
    assert after.margins[: len(X)].tolist() == [10, 20, 30, 20, 20]


def test_a_lone_feature_gets_the_whole_distance_from_the_expected_margin():
    engine = Engine(FOREST)

    assert engine.expected_margins.tolist() == [(2 * 10 + 20 + 30) / 4]
    # SHAP values are summed in float32.
    assert_allclose(engine.shap({0: X}, len(X), 0), [[-7.5, 2.5, 12.5, 2.5, 2.5]], rtol=1e-5)
