"""What a bundle records beside its model, and that record as JSON."""

import json
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache
from hashlib import sha256
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from truerate.arrays import Column, Floats, Ints
from truerate.bundle.timing import Timing
from truerate.calibration.calibrators import Calibrator, Numbers, Uncalibrated
from truerate.calibration.decisions import Argmax, Rule
from truerate.columns.classes import Classes
from truerate.columns.features import Feature
from truerate.errors import ModelError
from truerate.model.interface import ModelInfo
from truerate.settings import Level

FORMAT = 2

Span = tuple[date, date]


@dataclass(frozen=True)
class Histogram:
    edges: Numbers
    counts: tuple[int, ...]  # up to each edge, above the last, and missing
    mean: float | None = None  # of a number
    highest_psi: float = 0  # of any one of the reference's dates, against them all
    highest_missing: float = 0  # the share on any one of them


def is_quantity(feature: Feature) -> bool:
    """Tell whether a feature's values have a size, and so a mean."""
    if feature.kind == "any":
        return not feature.levels and feature.form in (None, "int64", "float64", "float32")
    return feature.kind == "number"


def bins_of(edges: Numbers | Floats, values: Column) -> Ints:
    """Return each value's bin, in the order of `Histogram.counts`.

    >>> bins_of((1.0, 2.0), np.array([1, 1.5, np.inf, np.nan])).tolist()
    [0, 1, 2, 3]
    """
    return np.searchsorted(np.append(edges, np.inf), values)  # NaN sorts last


@dataclass(frozen=True)
class Curve:
    """What one feature adds to the score, beyond what it adds on average."""

    edges: Numbers
    means: dict[int, Numbers]  # by output and bin. An output that it hardly moves may be absent.


@dataclass(frozen=True)
class Effects:
    """See `explaining/effects.py`."""

    unit: Literal["log-odds", "probability"]
    curves: dict[str, Curve]


@dataclass(frozen=True)
class Reference:
    """The rows that the calibrator was fitted on, in summary."""

    n_rows: int
    class_rates: Numbers
    features: dict[str, Histogram]
    margins: tuple[Histogram, ...]
    days: dict[date, tuple[Numbers, ...]]  # by output: rows, and the sums of p, p(1 - p) and y
    sketch: tuple[int, ...]  # hashes of a few of the rows, to know them again
    effects: Effects | None = None
    # By class: how far one date's share of assigned rows strayed from the median, in log-odds.
    class_swings: Numbers = ()


@dataclass(frozen=True)
class Probes:
    """Made-up rows, with the answers of the model's own library."""

    columns: dict[str, tuple[Level | None, ...]]
    margins: tuple[Numbers, ...]
    probabilities: tuple[Numbers, ...]


@dataclass(frozen=True)
class Manifest:
    model: ModelInfo
    features: tuple[Feature, ...]
    classes: Classes
    probes: Probes
    calibrator: Calibrator = field(default_factory=Uncalibrated)
    decision: Rule = field(default_factory=Argmax)
    frozen: Calibrator | None = None  # the calibrator from before any `recalibrate`
    fitted_on: tuple[Span, ...] = ()
    reference: Reference | None = None
    timing: Timing | None = None
    made_by: str = "import"
    made_at: datetime | None = None
    parent: str | None = None
    origin: dict[str, str] = field(default_factory=dict)  # where an imported model came from
    meta: dict[str, Any] = field(default_factory=dict)


@cache
def _adapter() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


def _digest(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def dump_manifest(manifest: Manifest) -> tuple[bytes, str]:
    """Return the JSON, and the digest in it that shows any later edit."""
    fields = {"format": FORMAT, **json.loads(_adapter().dump_json(manifest))}
    digest = _digest(fields)
    lines = (
        f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in (fields | {"digest": digest}).items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode(), digest


def parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise ModelError(
                f"{where} has bundle format {fields['format']}, and this truerate reads up to "
                f"{FORMAT}. Upgrade truerate."
            )
        if fields.pop("digest") != _digest(fields):
            raise ValueError("it was edited")
        return _adapter().validate_json(content)
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(
            f"The manifest of {where} is damaged ({str(error)[:100]}). Restore it from a copy, "
            "or import the model again."
        ) from error
