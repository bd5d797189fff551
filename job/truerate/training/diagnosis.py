"""Why are the probabilities off? Rule out the split, then a leak, then look at the weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from truerate.arrays import Codes, Floats
from truerate.bundle.bundle import Bundle, Prediction
from truerate.calibration.calibrators import Uncalibrated
from truerate.calibration.fitting import fit_shift
from truerate.calibration.links import outcomes
from truerate.calibration.metrics import auc_and_ks, count_into, is_large, psi
from truerate.errors import listing
from truerate.training.advice import SMALL_SHIFT, rates_differ
from truerate.training.labelled import Labelled

SAMPLE_ROWS = 50_000
SUSPICIOUS_AUC = 0.98


@dataclass(frozen=True)
class Case:
    bundle: Bundle
    prediction: Prediction
    labels: Codes
    training: tuple[Labelled, Codes] | None

    @property
    def sample(self) -> slice:
        return slice(None, None, len(self.labels) // SAMPLE_ROWS + 1)

    def rates(self, labels: Codes) -> Floats:
        return np.bincount(labels, minlength=len(self.bundle.classes)) / len(labels)

    def name(self, code: int) -> str:
        return self.bundle.classes.names[code]


def diagnose(case: Case) -> list[str]:
    return [line for ask in (_base_rates, _features, _leak, _weights) for line in ask(case)]


def _base_rates(case: Case) -> Iterator[str]:
    here, others = case.rates(case.labels), []
    if case.training:
        others.append(("training", case.rates(case.training[1]), len(case.training[1])))
    if reference := case.bundle.manifest.reference:
        others.append(("calibration", np.array(reference.class_rates), reference.n_rows))
    for name, there, n_rows in others:
        distance = rates_differ(here, there, 1 / (1 / n_rows + 1 / len(case.labels)))
        code = 1 if len(here) == 2 else int(distance.argmax())
        verdict = "differ" if distance.max() > 1 else "agree"
        yield (
            f"The base rates {verdict}: class {case.name(code)} is {there[code]:.1%} of the "
            f"{name} rows and {here[code]:.1%} of these."
        )


def _features(case: Case) -> Iterator[str]:
    bundle = case.bundle
    if not (reference := bundle.manifest.reference):
        yield "The bundle has no reference rows to compare features with. `calibrate` adds them."
        return
    splits = [case.prediction.inputs]
    if case.training:
        splits.append(bundle.contract.read(case.training[0].table))
    moved = {}
    for index in bundle.contract.used:
        known = reference.features[name := bundle.features[index].name]
        counts = (count_into(known.edges, inputs.columns[index]) for inputs in splits)
        largest = max(psi(each, np.array(known.counts)) for each in counts)
        if is_large(largest, min(reference.n_rows, len(case.labels))):
            moved[name] = largest
    if moved:
        worst = (
            f"{name} (PSI {moved[name]:.2f})" for name in sorted(moved, key=lambda n: -moved[n])
        )
        yield (
            "Some features are distributed otherwise than in the calibration rows: "
            f"{listing(worst, 5)}."
        )
    else:
        yield "The features are distributed as in the calibration rows."


def _leak(case: Case) -> Iterator[str]:
    happened = outcomes(case.labels[case.sample], len(case.prediction.margins))
    strengths = {}
    for index, column in case.prediction.inputs.columns.items():
        feature, values = case.bundle.features[index], np.nan_to_num(column[case.sample], nan=-1e30)
        level = np.unique(values, return_inverse=True)[1] if feature.levels else None
        for y in happened[happened.sum(axis=1) >= 20][:10]:
            if (
                level is not None and level.max() < len(level) / 20
            ):  # order the levels by their rate
                values = (np.bincount(level, y) / np.bincount(level))[level]
            auc = auc_and_ks(values.astype(float), y)[0] or 0.5
            strengths[max(auc, 1 - auc)] = feature.name
    if strengths and (best := max(strengths)) >= SUSPICIOUS_AUC:
        yield (
            f"{strengths[best]} alone predicts suspiciously well (AUC {best:.3f}). Check that it "
            "is known before the outcome, and is not made from the label."
        )
    elif strengths:
        yield (
            "No one feature gives the label away: the strongest is "
            f"{strengths[best]} (AUC {best:.2f})."
        )


def _weights(case: Case) -> Iterator[str]:
    model, margins = case.bundle.manifest.model, case.prediction.margins[:, case.sample]
    rates = np.maximum(case.rates(case.training[1] if case.training else case.labels), 1e-6)
    power = model.weighting.get("class_weight", 0) + model.weighting.get("is_unbalance", 0)
    implied = -power * np.log(rates)
    implied[-1 if model.scale > 0 else 0] += np.log(model.weighting.get("scale_pos_weight", 1))
    seen = -np.array(
        fit_shift(Uncalibrated(), margins, model.link, case.labels[case.sample]).shifts
    )
    seen = np.append(0, seen) if len(seen) == 1 else seen
    base = 0 if len(seen) == 2 else int(rates.argmax())
    code = max(set(range(len(seen))) - {base}, key=lambda code: abs(seen[code] - seen[base]))
    shift, expected = seen[code] - seen[base], implied[code] - implied[base]
    about = f"class {case.name(code)}" + (
        f" against class {case.name(base)}" if len(seen) > 2 else ""
    )
    if model.weighting:
        names = {
            "class_weight": "balanced class weights to the power {:g}",
            "is_unbalance": "is_unbalance",
        }
        used = " and ".join(
            names.get(k, k + " = {:.3g}").format(v) for k, v in model.weighting.items()
        )
        yield (
            f"The model was trained with {used}, which implies a shift of {expected:+.2f} in the "
            f"log-odds of {about}. Before calibration the shift is {shift:+.2f}. A shift moves "
            "middling probabilities most, so the gap by bin has a hump."
        )
    elif abs(shift) > SMALL_SHIFT:
        yield (
            f"No class weights are on record, yet before calibration the log-odds of {about} are "
            f"shifted by {shift:+.2f}. Row weights, resampling or a changed base rate can do that."
        )
    else:
        yield f"No class weights are on record, and the log-odds are shifted by only {shift:+.2f}."
