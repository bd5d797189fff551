"""What is counted while scoring, and the drift and broken feeds that the counts show."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pyarrow as pa

from truerate.arrays import Ints
from truerate.bundle.bundle import Bundle, Prediction
from truerate.bundle.details import Drift
from truerate.calibration.metrics import count_into, is_large, psi
from truerate.columns.names import is_among
from truerate.errors import DataError, listing
from truerate.warehouse.session import Row

MAX_SEGMENT_VALUES = 10_000
ENOUGH_ROWS = 50  # to tell a broken feed from chance
ALMOST_ALL = 0.99
LARGE_CHANGE = 0.2  # in the share of a feature that is missing


@dataclass
class Tally:
    """Counts that add up over chunks and over workers."""

    n_rows: int = 0
    features: Ints | int = 0  # the model's counts
    margins: list[Ints] = field(default_factory=list)
    unseen: Counter[int] = field(default_factory=Counter)
    null_ids: Counter[str] = field(default_factory=Counter)
    segments: dict[str, set[object]] = field(default_factory=dict)

    @staticmethod
    def of(
        bundle: Bundle,
        prediction: Prediction,
        ids: dict[str, pa.Array],
        segments: dict[str, pa.Array],
    ) -> "Tally":
        known = bundle.manifest.reference.margins if bundle.manifest.reference else ()
        return Tally(
            prediction.inputs.n_rows,
            prediction.counts,
            [count_into(h.edges, x) for h, x in zip(known, prediction.margins, strict=False)],
            Counter(prediction.inputs.unseen),
            Counter({name: column.null_count for name, column in ids.items()}),
            {name: set(_distinct(column).to_pylist()) for name, column in segments.items()},
        )

    def add(self, other: "Tally") -> None:
        if not other.n_rows:
            return
        sums = [ours + theirs for ours, theirs in zip(self.margins, other.margins, strict=False)]
        self.n_rows, self.margins = self.n_rows + other.n_rows, sums or other.margins
        self.features = self.features + other.features
        self.unseen += other.unseen
        self.null_ids += other.null_ids
        for name, values in other.segments.items():
            self.segments.setdefault(name, set()).update(values)
            if len(self.segments[name]) > MAX_SEGMENT_VALUES:
                raise DataError(
                    f"The segment {name} has over {MAX_SEGMENT_VALUES:,} values, which is the "
                    "limit. Group it in the features query, or take it out of segments."
                )


def _distinct(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary
    return getattr(column, "storage", column).unique()


def measure_drift(bundle: Bundle, tally: Tally) -> list[Drift]:
    """Return a row for each feature that the model uses, and for each of its margins."""
    reference, n, rows = bundle.manifest.reference, tally.n_rows, []
    for index, counts in bundle.model.histograms(np.asarray(tally.features)).items():
        name, unseen = bundle.features[index].name, tally.unseen[index]
        if bundle.features[index].keeps_unseen:  # from the lowest bin to that of missing values
            counts[[0, -1]] += -unseen, unseen
        index_ = psi(counts, np.array(reference.features[name].counts)) if reference else None
        rows.append(Drift(name, (int(counts[-1]) - unseen) / n, unseen / n, index_))
    for output, name in enumerate(bundle.classes.columns("margin")):
        before = np.array(reference.margins[output].counts) if reference else None
        index_ = None if before is None else psi(tally.margins[output], before)
        rows.append(Drift(name.replace("margin", "(score)", 1).replace("_", " ", 1), 0, 0, index_))
    return rows


def _missing_before(bundle: Bundle, feature: str) -> float | None:
    reference = bundle.manifest.reference
    known = reference.features.get(feature) if reference else None
    return known.counts[-1] / sum(known.counts) if known else None


def broken_feeds(
    bundle: Bundle, drift: list[Drift], n_rows: int, allowed: Collection[str]
) -> Iterator[str]:
    for row in drift if n_rows >= ENOUGH_ROWS else ():
        before = _missing_before(bundle, row.feature)
        if is_among(row.feature, allowed):
            continue
        was_filled = (before or 0) < 0.5  # the reference counts its own unseen ones as missing
        most_unseen = (0.5 if was_filled else ALMOST_ALL) * (1 - row.null_share)
        remedy = f'Mend its source or, if that is right, set allow_broken = ["{row.feature}"].'
        if was_filled and row.null_share >= (1 if before is None else ALMOST_ALL):
            yield f"The feature {row.feature} is NULL in {row.null_share:.0%} of the rows. {remedy}"
        elif row.unseen_share > most_unseen and row.unseen_share * n_rows >= ENOUGH_ROWS / 2:
            yield (
                f"The feature {row.feature} has categories that the model never saw in "
                f"{row.unseen_share:.0%} of the rows. {remedy}"
            )


def signals(
    bundle: Bundle, drift: Sequence[Drift], n_rows: int, recent: list[Row]
) -> Iterator[str]:
    """Yield what is worth a look tonight, and that the `recent` nights did not show as well.

    A weekday, or the weather, differs from the reference every night. That is no news.
    """
    if n_rows < ENOUGH_ROWS:
        return
    most: dict[tuple[str, str], float] = defaultdict(float)
    for earlier, figure in product(recent, ("psi", "null_share", "unseen_share")):
        key = earlier["feature"], figure
        most[key] = max(most[key], earlier[figure] or 0)
    moved = {
        r.feature: r.psi
        for r in drift
        if r.psi and is_large(r.psi - 2 * most[r.feature, "psi"], n_rows)
    }
    if moved:
        shown = (
            f"{name} {moved[name]:.2f}" for name in sorted(moved, key=lambda name: -moved[name])
        )
        yield f"Some distributions moved from the reference (PSI): {listing(shown, 5)}."
    for row in drift:
        before = _missing_before(bundle, row.feature)
        if row.unseen_share > most[row.feature, "unseen_share"] + LARGE_CHANGE / 4:
            yield f"{row.feature} has unseen categories in {row.unseen_share:.0%} of the rows."
        if (
            before is not None
            and row.null_share > max(before, most[row.feature, "null_share"]) + LARGE_CHANGE
        ):
            yield (
                f"{row.feature} is NULL in {row.null_share:.0%} of the rows, up from {before:.0%}."
            )
