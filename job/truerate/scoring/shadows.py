"""Score a challenger from the published model's chunks. Its failure is a value, never raised."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from truerate.bundle.bundle import Bundle, Prediction
from truerate.errors import DataError, TruerateError
from truerate.scoring.score_files import ScoreFile, stamped
from truerate.scoring.tally import Tally
from truerate.warehouse.destinations.destination import StagedFile
from truerate.warehouse.faults import was_interrupted


@dataclass(frozen=True)
class ShadowPart:
    """A challenger's scores of a date or a partition, or else why it has none."""

    file: StagedFile | None = None
    schema: pa.Schema | None = None
    feeds: Tally = field(default_factory=Tally)  # only what `count_feeds` adds up
    failure: str | None = None


def failure_of(error: Exception) -> str:
    """Return a challenger's error in words. An interruption is the whole night's, and goes on."""
    if was_interrupted(error):
        raise error
    return str(error) if isinstance(error, TruerateError) else f"{type(error).__name__}: {error}"


def count_feeds(total: Tally, more: Tally) -> None:
    """Add up what shows a broken feed. A shadow is spared the rest of a tally."""
    total.n_rows += more.n_rows
    total.features = total.features + more.features
    total.unseen += more.unseen


class Shadow:
    """One challenger during one read. Any thread may `score`, and one at a time may `write`."""

    def __init__(self, bundle: Bundle, published: Bundle, run_id: str, path: Path) -> None:
        self.bundle, self._run_id = bundle, run_id
        self._shares_margins = (
            bundle.manifest.model.id == published.manifest.model.id
            and bundle.features == published.features
        )
        self._names = [bundle.features[index].name for index in bundle.contract.used]
        self._places: list[int] = []
        self._file, self._feeds = ScoreFile(path), Tally()
        self._failure: str | None = None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failure = self._failure or failure_of(error)

    def locate(self, columns: Sequence[str], selected: list[int]) -> None:
        """Add its features' positions among `columns` to the `selected` ones, if they are new."""
        with self._guarded():
            positions = self.bundle.contract.check(columns)
            wanted = [positions[index] for index in self.bundle.contract.used]
            selected += sorted(set(wanted) - set(selected))
            places = {position: place for place, position in enumerate(selected)}
            self._places = [places[position] for position in wanted]

    def score(
        self, features: pa.RecordBatch, keys: dict[str, pa.Array], published: Prediction
    ) -> tuple[pa.RecordBatch, Tally] | None:
        """`features` has the selected columns. Return None once it has failed."""
        if self._failure:
            return None
        with self._guarded():
            bundle, feeds = self.bundle, Tally()
            if self._shares_margins:  # its feeds are the published model's, and are checked there
                prediction = self._recalibrated(published)
            else:
                bundle.check_probes()
                prediction = bundle.predict(
                    features.select(self._places).rename_columns(self._names)
                )
                unseen = Counter(prediction.inputs.unseen)
                feeds = Tally(features.num_rows, prediction.counts, unseen=unseen)
            columns = keys | bundle.as_columns(prediction)
            return stamped(columns, version=bundle.version, run_id=self._run_id), feeds
        return None

    def _recalibrated(self, published: Prediction) -> Prediction:
        manifest = self.bundle.manifest
        self.bundle.check_probes()
        with np.errstate(all="ignore"):
            probability = manifest.calibrator(published.margins, manifest.model.link)
        if not np.isfinite(probability.sum()):
            raise DataError("Its calibrator gives some rows a probability that is not finite.")
        return replace(published, probability=probability, assigned=manifest.decision(probability))

    def write(self, scored: tuple[pa.RecordBatch, Tally] | None) -> None:
        if scored and not self._failure:
            with self._guarded():
                self._file.write(scored[0])
                count_feeds(self._feeds, scored[1])
        if self._failure:
            self.close()

    def finish(self) -> ShadowPart:
        with self._guarded():
            if not self._failure and (finished := self._file.finish()):
                return ShadowPart(*finished, self._feeds)
        return ShadowPart(failure=self._failure or "It scored no rows.")

    def close(self) -> None:
        """After a failure, also give back its room on the disk."""
        with suppress(OSError, pa.ArrowException):
            self._file.close()
        if self._failure:
            self._file.path.unlink(missing_ok=True)
