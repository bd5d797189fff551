"""truerate's own model file, for what `import` has folded onto raw columns.

It is a NumPy `.npz` archive with no pickle in it: the arrays of a `Forest`, and the rest as JSON.
"""

from dataclasses import dataclass, fields, replace
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from truerate.calibration.calibrators import Numbers
from truerate.calibration.links import Padded
from truerate.engine.forest import Forest
from truerate.errors import ModelError
from truerate.model.averaged import AveragedModel, Member
from truerate.model.forest import ForestModel
from truerate.model.interface import Model, ModelInfo
from truerate.model.linear import LinearModel, Term

_ARRAYS = [field.name for field in fields(Forest) if field.name != "n_features"]


@dataclass(frozen=True)
class Linear:
    intercepts: Numbers
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Folded:
    """One model or several of a kind, side by side: each has its own run of outputs."""

    members: tuple[Member, ...]
    sums: Forest | Linear


def folded_model(info: ModelInfo, folded: Folded, n_features: int) -> Model:
    is_averaged = isinstance(info.link, Padded)
    scale, sums = 1.0 if is_averaged else info.scale, folded.sums
    model: ForestModel | LinearModel
    if isinstance(sums, Forest):
        model = ForestModel(sums, scale)
    else:
        means = zip(sums.terms, info.mean_terms, strict=False)
        terms = tuple(replace(term, typical=mean) for term, mean in means) or sums.terms
        model = LinearModel(sums.intercepts, terms, n_features, scale)
    if isinstance(info.link, Padded):
        return AveragedModel(model, folded.members, info.link, sign=info.scale)
    return model


@cache
def _adapter() -> TypeAdapter[tuple[tuple[Member, ...], Linear | None]]:
    return TypeAdapter(tuple[tuple[Member, ...], Linear | None])


def write_folded(folded: Folded) -> bytes:
    arrays: dict[str, Any] = {}
    if isinstance(sums := folded.sums, Forest):
        arrays = {name: _narrowed(getattr(sums, name)) for name in _ARRAYS}
    text = _adapter().dump_json((folded.members, sums if isinstance(sums, Linear) else None))
    np.savez(file := BytesIO(), json=np.frombuffer(text, np.uint8), **arrays)
    return file.getvalue()


def read_folded(content: bytes, n_features: int) -> Folded:
    try:
        with np.load(BytesIO(content), allow_pickle=False) as archive:
            members, linear = _adapter().validate_json(archive["json"].tobytes())
            sums = linear or Forest(n_features, **{n: _widened(archive[n]) for n in _ARRAYS})
    except (BadZipFile, LookupError, ValueError) as error:
        raise ModelError(
            f"The model's file is damaged ({str(error)[:120]}). Import the model again."
        ) from error
    return Folded(members, sums)


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.int32) if array.dtype == np.int64 else array


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.int64) if array.dtype == np.int32 else array
