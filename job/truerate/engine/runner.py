"""The boundary between NumPy and the kernels: everything is checked here, before a call."""

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from truerate.arrays import Column, Floats, Ints
from truerate.engine.forest import Forest
from truerate.engine.jit import Target, aligned
from truerate.engine.leaves import PAGE
from truerate.engine.margins import MarginsArguments, margins_kernel, plan_margins
from truerate.engine.mask_plan import BLOCK, WORDS, MaskPlan, plan_masks
from truerate.engine.masks import CountArguments, MaskArguments, Source
from truerate.engine.shap import ShapArguments, in_row_order, shap_kernel
from truerate.engine.shap_plan import ShapPlan, plan_shap
from truerate.errors import ModelError

if TYPE_CHECKING:  # the walk's modules are imported on use, so that small models start sooner
    from truerate.engine.crowns import Crowns
    from truerate.engine.walk_plan import WalkPlan

Method = Literal["cheapest", "masks", "walk"]

# Scratch for each thread. It grows with depth squared, and this admits any tree of 350 levels.
MAX_SHAP_BYTES = 256 << 20


class Engine:
    """Scores one forest. A call uses one thread, and any number of threads may call at once.

    Columns are given by feature index, as float32 or float64 with NaN for a missing value. Only
    those in `features` are read. For the features in `edges`, rows are also counted into bins.

    `method` can force masks for whole trees, or a walk below their crowns. The margins have the
    same bits either way.
    """

    def __init__(
        self,
        forest: Forest,
        *,
        edges: Mapping[int, Floats] | None = None,
        target: Target | None = None,
        method: Method = "cheapest",
    ) -> None:
        self.forest, self._target = forest, target or Target.host()
        crowns = _crowns_to_walk_from(forest, method)
        masked = crowns.forest if crowns else forest
        self._masks = plan_masks(masked, edges or {})
        self._counted = np.concatenate([np.empty(0, np.int64), *self._masks.counted.values()])
        self._plan = plan_margins(masked, self._masks)
        self._per_thread = threading.local()
        self._walk: WalkPlan | None = None
        self.features = self._masks.features
        if crowns:
            from truerate.engine.walk import walk_kernel
            from truerate.engine.walk_plan import plan_walk

            self._walk = plan_walk(forest, crowns, self._plan)
            self._walk_kernel = walk_kernel(forest.base.dtype, self._target)
            self.features = tuple(sorted({*self.features, *self._walk.features}))
        else:
            self._kernel = margins_kernel(forest.base.dtype, self._target)

    @property
    def method(self) -> Method:
        """The method that was chosen."""
        return "walk" if self._walk else "masks"

    def margins(self, columns: Mapping[int, Column], n_rows: int) -> tuple[Column, Ints]:
        """Return the margins, as outputs by rows, and counts for `histograms`, which add up."""
        padded_rows = _whole_blocks(n_rows) * BLOCK
        margins = aligned(self.forest.base.dtype, len(self.forest.base), padded_rows)
        margins[:] = self.forest.base[:, None]
        counts = np.zeros(len(self._counted), np.int64)
        arguments = MarginsArguments(
            masking=self._mask_arguments(self._masks, columns, n_rows),
            tables=self._plan.tables,
            slots=self._scratch("slots", np.int32, self._plan.most_slots * WORDS),
            counting=CountArguments(n_counted=len(counts), counted=self._counted, counts=counts),
            padded_rows=padded_rows,
            margins=margins,
        )
        if self._walk:
            self._run_walk(self._walk, arguments, columns)
        else:
            self._kernel(arguments)
        return margins[:, :n_rows], np.append(counts, n_rows)

    def histograms(self, counts: Ints) -> dict[int, Ints]:
        """Return each feature's rows up to each of its edges, above the last, and missing."""
        histograms, start, n_rows = {}, 0, counts[-1]
        for feature, masks in self._masks.counted.items():
            above = counts[start : start + len(masks)]  # rows with a number, then above each edge
            histograms[feature] = np.append(-np.diff(above, append=0), n_rows - above[0])
            start += len(masks)
        return histograms

    @property
    def expected_margins(self) -> Floats:
        """By output, the margin from which the SHAP values count."""
        return self._shap.expected

    def shap(self, columns: Mapping[int, Column], n_rows: int, output: int) -> NDArray[np.float32]:
        """Return the SHAP values of one output, as features by rows."""
        plan, n_features = self._shap, self.forest.n_features
        values = aligned(np.float32, _whole_blocks(n_rows), n_features, BLOCK)
        values[:] = 0
        shap_kernel(self._target)(
            ShapArguments(
                masking=self._mask_arguments(self._shap_masks, columns, n_rows),
                tables=plan.tables[output],
                passing=self._scratch("passing", np.int32, plan.n_places * WORDS),
                products=self._scratch("products", np.float32, plan.n_products),
                n_features=n_features,
                values=values,
            )
        )
        return in_row_order(values)[:, :n_rows]

    @cached_property
    def _shap_masks(self) -> MaskPlan:
        """The masks of all splits. The margins of a walk need only those of the crowns."""
        return plan_masks(self.forest, {}) if self._walk else self._masks

    @cached_property
    def _shap(self) -> ShapPlan:
        plan = plan_shap(self.forest, self._shap_masks)
        if plan.n_products * np.dtype(np.float32).itemsize > MAX_SHAP_BYTES:
            raise ModelError(
                f"SHAP values for trees of {len(self.forest.levels)} levels would need more than "
                f"{MAX_SHAP_BYTES >> 20} MiB. Train with a max_depth of 350 or less."
            )
        return plan

    def _run_walk(
        self,
        plan: WalkPlan,
        crowns: MarginsArguments[int, NDArray[Any]],
        columns: Mapping[int, Column],
    ) -> None:
        from truerate.engine.walk import N_LISTS, WalkArguments

        stride = plan.tables.stride
        self._walk_kernel(
            WalkArguments(
                crowns=crowns,
                tables=plan.tables,
                n_columns=len(plan.features),
                sources=_sources(plan.features, columns, crowns.masking.n_rows),
                tile=self._scratch("tile", np.float64, len(plan.features) * stride),
                leaves=self._scratch("leaves", np.uint8, len(self.forest.roots) * stride),
                lists=self._scratch("lists", np.int32, N_LISTS * stride),
            )
        )

    def _mask_arguments(
        self, plan: MaskPlan, columns: Mapping[int, Column], n_rows: int
    ) -> MaskArguments[int, NDArray[Any]]:
        return MaskArguments(
            n_rows=n_rows,
            n_inputs=len(plan.features),
            sources=_sources(plan.features, columns, n_rows),
            tables=plan.tables,
            masks=self._scratch("masks", np.int32, plan.n_masks * WORDS),
        )

    def _scratch(self, name: str, dtype: DTypeLike, size: int) -> NDArray[Any]:
        """Return this thread's working memory of that name, which is kept between calls."""
        kept: dict[str, NDArray[Any]] = vars(self._per_thread)
        if name not in kept or len(kept[name]) < size:
            kept[name] = aligned(dtype, size)
        return kept[name]


def _crowns_to_walk_from(forest: Forest, method: Method) -> Crowns | None:
    """Return the crowns, or None if the masks are to take whole trees."""
    is_small = np.bincount(forest.tree[forest.leaves]).max(initial=0) <= PAGE
    if method == "masks" or (method == "cheapest" and is_small):
        return None
    from truerate.engine.crowns import cut_crowns, walk_is_cheaper

    crowns = cut_crowns(forest)
    return crowns if method == "walk" or walk_is_cheaper(forest, crowns) else None


def _sources(features: tuple[int, ...], columns: Mapping[int, Column], n_rows: int) -> Ints:
    """Check these features' columns, and return a `Source` for each."""
    addresses, strides, itemsizes = [], [], []
    for feature in features:
        column = columns[feature]
        if column.shape != (n_rows,) or column.dtype not in (np.float32, np.float64):
            raise TypeError(f"Feature {feature} must be {n_rows} float32 or float64 values.")
        addresses.append(column.ctypes.data)
        strides.append(column.strides[0])
        itemsizes.append(column.itemsize)
    return Source(address=addresses, stride=strides, itemsize=itemsizes).table(np.int64)


def _whole_blocks(n_rows: int) -> int:
    return -(-n_rows // BLOCK)
