"""A bundle on labelled rows, before and after calibration."""

from dataclasses import dataclass, field

from truerate.arrays import Codes
from truerate.bundle.bundle import Bundle
from truerate.calibration.calibrators import method_name
from truerate.calibration.decisions import Argmax
from truerate.calibration.links import probabilities
from truerate.calibration.metrics import ClassScores, Scores, measure
from truerate.columns.classes import Classes
from truerate.training.advice import Verdict, advise
from truerate.training.diagnosis import Case, diagnose
from truerate.training.labelled import Labelled
from truerate.training.reference import are_the_reference_rows

IN_SAMPLE = (
    "The calibrator was fitted on these rows, so the figures after calibration flatter it. "
    "Evaluate on other rows."
)


@dataclass(frozen=True)
class Evaluation:
    model_version: str
    n_rows: int
    classes: list[str]
    method: str
    rule: str
    before: Scores  # the model's own probabilities, assigned by argmax
    after: Scores  # the calibrated ones, assigned by the bundle's rule
    verdict: Verdict
    diagnosis: list[str]  # its last line is the verdict in words
    warnings: list[str]
    notes: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> range:
        return Classes(self.classes).outputs

    @property
    def by_class(self) -> list[tuple[str, ClassScores, ClassScores]]:
        """Each class's name, and its scores before and after."""
        return list(zip(self.classes, self.before.by_class, self.after.by_class, strict=True))


def evaluate(
    bundle: Bundle, rows: Labelled, labels: Codes, *, training: tuple[Labelled, Codes] | None = None
) -> Evaluation:
    manifest = bundle.manifest
    bundle.contract.check(rows.table.column_names)
    prediction = bundle.predict(rows.table)
    raw = probabilities(prediction.margins, manifest.model.link)
    after = measure(prediction.probability, labels, prediction.assigned)
    seen = are_the_reference_rows(manifest.reference, prediction.inputs, labels)
    method = manifest.calibrator.method
    advice = advise(after, n_rows=len(labels), classes=bundle.classes, method=method)
    return Evaluation(
        bundle.version,
        len(labels),
        bundle.classes.names,
        method_name(manifest.calibrator),
        manifest.decision.rule,
        measure(raw, labels, Argmax()(raw)),
        after,
        advice.verdict,
        [*diagnose(Case(bundle, prediction, labels, training)), advice.sentence],
        [IN_SAMPLE] if seen and method != "none" else [],
    )
