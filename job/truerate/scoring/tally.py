"""What is counted while scoring, and the drift and broken feeds that the counts show."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from truerate.arrays import Ints
from truerate.bundle.bundle import Bundle, Prediction
from truerate.bundle.details import Drift
from truerate.calibration.metrics import count_into, psi
from truerate.columns.names import is_among
from truerate.errors import DataError
from truerate.scoring.sampling import Hashes, Sample, fingerprint

MAX_SEGMENT_VALUES = 10_000
ENOUGH_ROWS = 50  # to tell a broken feed from chance
ALMOST_ALL = 0.99


@dataclass
class Tally:
    """Counts that add up over chunks and over workers."""

    n_rows: int = 0
    features: Ints | int = 0  # the model's counts
    margins: list[Ints] = field(default_factory=list)
    unseen: Counter[int] = field(default_factory=Counter)
    null_ids: Counter[str] = field(default_factory=Counter)
    segments: dict[str, set[object]] = field(default_factory=dict)
    assigned: Ints | int = 0  # the rows of each class, and then the uncertain ones
    fingerprint: Hashes | int = 0
    sample: Sample = field(default_factory=Sample)

    @staticmethod
    def of(
        bundle: Bundle,
        prediction: Prediction,
        ids: dict[str, pa.Array],
        segments: dict[str, pa.Array],
        *,
        id_hashes: Hashes,
        sample: Sample,
    ) -> Tally:
        known = bundle.manifest.reference.margins if bundle.manifest.reference else ()
        return Tally(
            prediction.inputs.n_rows,
            prediction.counts,
            [count_into(h.edges, x) for h, x in zip(known, prediction.margins, strict=False)],
            Counter(prediction.inputs.unseen),
            Counter({name: column.null_count for name, column in ids.items()}),
            {name: set(_distinct(column).to_pylist()) for name, column in segments.items()},
            np.roll(
                np.bincount(prediction.assigned + np.intp(1), minlength=len(bundle.classes) + 1), -1
            ),
            fingerprint(prediction, id_hashes),
            sample,
        )

    def add(self, other: Tally) -> None:
        if not other.n_rows:
            return
        sums = [ours + theirs for ours, theirs in zip(self.margins, other.margins, strict=False)]
        self.n_rows, self.margins = self.n_rows + other.n_rows, sums or other.margins
        self.features = self.features + other.features
        self.assigned = self.assigned + other.assigned
        self.fingerprint = np.add(self.fingerprint, other.fingerprint, dtype=np.uint64)
        self.sample.add(other.sample)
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


def feature_counts(bundle: Bundle, tally: Tally) -> dict[int, Ints]:
    """Return each used feature's histogram. Unseen categories count as missing."""
    histograms = bundle.model.histograms(np.asarray(tally.features))
    for index, counts in histograms.items():
        if bundle.features[index].keeps_unseen:  # the model counted them in the lowest bin
            counts[[0, -1]] += -tally.unseen[index], tally.unseen[index]
    return histograms


def margin_names(bundle: Bundle) -> list[str]:
    """Return what `feature_drift` calls each margin."""
    columns = bundle.classes.columns("margin")
    return [name.replace("margin", "(score)", 1).replace("_", " ", 1) for name in columns]


def feature_drift(bundle: Bundle, tally: Tally) -> list[Drift]:
    """Return a row for each feature that the model uses."""
    reference, n, rows = bundle.manifest.reference, tally.n_rows, []
    for index, counts in feature_counts(bundle, tally).items():
        name, unseen = bundle.features[index].name, tally.unseen[index]
        index_ = psi(counts, np.array(reference.features[name].counts)) if reference else None
        rows.append(Drift(name, (int(counts[-1]) - unseen) / n, unseen / n, index_))
    return rows


def measure_drift(bundle: Bundle, tally: Tally) -> list[Drift]:
    """Return a row for each feature that the model uses, and for each of its margins."""
    reference, rows = bundle.manifest.reference, feature_drift(bundle, tally)
    for output, name in enumerate(margin_names(bundle)):
        before = np.array(reference.margins[output].counts) if reference else None
        index_ = None if before is None else psi(tally.margins[output], before)
        rows.append(Drift(name, 0, 0, index_))
    return rows


def missing_before(bundle: Bundle, feature: str) -> float | None:
    reference = bundle.manifest.reference
    known = reference.features.get(feature) if reference else None
    return known.counts[-1] / sum(known.counts) if known else None


def broken_feeds(
    bundle: Bundle, drift: list[Drift], n_rows: int, allowed: Collection[str]
) -> Iterator[str]:
    for row in drift if n_rows >= ENOUGH_ROWS else ():
        before = missing_before(bundle, row.feature)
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
