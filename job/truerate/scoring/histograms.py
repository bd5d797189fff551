"""A night's features in summary: as rows of `feature_histograms`, and for later nights."""

import json
from collections.abc import Iterator
from hashlib import sha256

import numpy as np

from truerate.arrays import Floats
from truerate.bundle.bundle import Bundle
from truerate.bundle.details import Profile
from truerate.bundle.manifest import bins_of, is_quantity
from truerate.scoring.tally import Tally, feature_counts
from truerate.warehouse.session import Row

ENOUGH_VALUES = 20  # for a median


def profile_of(bundle: Bundle, tally: Tally) -> Profile:
    manifest, sizes, effects = bundle.manifest, {}, {}
    for index, values in _sampled(bundle, tally).items():
        feature = bundle.features[index]
        not_zero = np.abs(values[np.isfinite(values) & (values != 0)])
        if is_quantity(feature) and len(not_zero) >= ENOUGH_VALUES:
            sizes[feature.name] = float(np.median(not_zero))
        if found := _effects(bundle, feature.name, values):
            effects[feature.name] = found
    # `recalibrate` keeps `frozen`, so that nightly versions count as one way of assigning.
    assigner = manifest.model.id, manifest.frozen or manifest.calibrator, manifest.decision
    return Profile(
        fingerprint=_digest(np.asarray(tally.fingerprint).tolist()),
        assigner=_digest((*assigner, manifest.classes)),
        assigned=tuple(np.asarray(tally.assigned).tolist()),
        sizes=sizes,
        effects=effects,
    )


def _digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]


def _sampled(bundle: Bundle, tally: Tally) -> dict[int, Floats]:
    return dict(zip(bundle.contract.used, tally.sample.columns(), strict=True))


def _effects(bundle: Bundle, feature: str, values: Floats) -> dict[str, float]:
    """Return a feature's effect on each class, as `explaining/effects.py` defines it.

    The curve is 0 on average over the reference, so that is its mean over tonight's values.
    """
    reference = bundle.manifest.reference
    if not (reference and reference.effects and (curve := reference.effects.curves.get(feature))):
        return {}
    shares = np.bincount(bins_of(curve.edges, values), minlength=len(curve.edges) + 2) / len(values)
    names = bundle.classes.output_names if curve.means else []
    return {names[k]: round(float(shares @ means), 5) for k, means in curve.means.items()}


def histogram_rows(bundle: Bundle, tally: Tally, profile: Profile, run_id: str) -> Iterator[Row]:
    reference, sampled = bundle.manifest.reference, _sampled(bundle, tally)
    unit = reference.effects.unit if reference and reference.effects else None
    for index, counts in feature_counts(bundle, tally).items():
        feature, finite = bundle.features[index], sampled[index][np.isfinite(sampled[index])]
        before = reference.features[feature.name] if reference else None
        yield {
            "run_id": run_id,
            "model_id": bundle.manifest.model.id,
            "feature": feature.name,
            "n_rows": tally.n_rows,
            "edges": json.dumps(before.edges if before else []),
            "counts": json.dumps(counts.tolist()),
            "reference_counts": before and json.dumps(before.counts),
            "mean": float(finite.mean()) if is_quantity(feature) and len(finite) else None,
            "reference_mean": before and before.mean,
            "effects": unit and json.dumps(profile.effects.get(feature.name, {})),
            "effect_unit": unit,
        }
