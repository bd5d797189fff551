"""A model with its calibrator and decision rule, and the one function that scores with them."""

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, Self

import numpy as np
import pyarrow as pa

from truerate.arrays import Codes, Floats, Ints
from truerate.bundle.manifest import Manifest
from truerate.calibration.calibrators import Calibrator
from truerate.columns.features import Batch, Contract, Inputs
from truerate.errors import DataError, ModelError
from truerate.model.interface import Model
from truerate.model.loading import load_model

PROBE_TOLERANCE = 1e-5
_CHUNK_VALUES = 4_500_000  # a wide table gets shorter chunks, so that memory stays the same


@dataclass(frozen=True)
class Prediction:
    """Arrays are outputs by rows; two classes have one output, the positive one's."""

    inputs: Inputs
    margins: Floats
    probability: Floats
    assigned: Codes  # positions among the classes, or -1 for uncertain
    counts: Ints  # for `Model.histograms`; they add up over batches


class Bundle:
    """Any number of threads may score with one bundle at once."""

    def __init__(
        self, manifest: Manifest, content: bytes, version: str = "", model: Model | None = None
    ) -> None:
        """`content` is the model's file. Give `model` if it is loaded already."""
        self.manifest, self.content, self.version = manifest, content, version
        self.features, self.classes = manifest.features, manifest.classes
        model = model or load_model(
            manifest.model, content, self.features, len(self.classes.outputs)
        )
        self._is_checked, self._checking = False, Lock()
        self.contract = Contract(self.features, model.used_features)
        self.model = model.with_edges({i: self._drift_edges(i) for i in model.used_features})

    def _drift_edges(self, feature: int) -> Floats:
        reference = self.manifest.reference
        histogram = reference.features.get(self.features[feature].name) if reference else None
        return np.array(histogram.edges if histogram else ())

    def changed(self, **fields: Any) -> Self:
        """Return an unsaved bundle of the same model, with these fields of the manifest new."""
        return type(self)(replace(self.manifest, **fields), self.content, model=self.model)

    def chunk_rows(self, wanted: int) -> int:
        width = len(self.contract.used) + 4 * len(self.classes)
        return min(wanted, max(512, _CHUNK_VALUES // width // 512 * 512))

    def predict(self, batch: Batch) -> Prediction:
        """From features to margins, probabilities and classes. Everything scores through this."""
        manifest, inputs = self.manifest, self.contract.read(batch)
        margins, counts = self.model.margins(inputs)
        with np.errstate(all="ignore"):
            probability = manifest.calibrator(margins, manifest.model.link)
        if not np.isfinite(probability.sum()):
            raise DataError(
                "The model gives some rows a probability that is not finite. "
                "Look for infinite or missing values among the features."
            )
        return Prediction(inputs, margins, probability, manifest.decision(probability), counts)

    def with_calibrator(self, calibrator: Calibrator | None, **fields: Any) -> Self:
        """Return the bundle with a new calibrator, and with probes that expect it."""
        probes, link = self.manifest.probes, self.manifest.model.link
        if calibrator and probes.columns:
            answers = calibrator(np.array(probes.margins), link)
            probes = replace(probes, probabilities=tuple(map(tuple, answers.tolist())))
        return self.changed(
            calibrator=calibrator or self.manifest.calibrator, probes=probes, **fields
        )

    def as_columns(self, prediction: Prediction) -> dict[str, pa.Array]:
        named = {"probability": prediction.probability, "margin": prediction.margins}
        columns = {
            name: pa.array(row)
            for kind, rows in named.items()
            for name, row in zip(self.classes.columns(kind), rows, strict=True)
        }
        return columns | {"predicted_class": self.classes.as_array(prediction.assigned)}

    def check_probes(self) -> None:
        """Prove that this machine gives the answers that the model's library gave."""
        with self._checking:
            if not self._is_checked and self.manifest.probes.columns:
                self._compare_probes()
            self._is_checked = True

    def _compare_probes(self) -> None:
        probes = self.manifest.probes
        found = self.predict(pa.table(probes.columns))
        pairs = (found.margins, probes.margins), (found.probability, probes.probabilities)
        for ours, theirs in pairs:
            if not np.allclose(ours, theirs, rtol=PROBE_TOLERANCE, atol=PROBE_TOLERANCE):
                raise ModelError(
                    f"The model's answers here differ from those of {self.manifest.model.library} "
                    f"by up to {np.abs(ours - theirs).max():.2g}, so it is not used. Save it again "
                    "with the installed version of its library, and import that."
                )
