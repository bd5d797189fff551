"""Find the model, and any calibrator and notes, in whatever a user saved."""

import json
import pickle
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from truerate.bundle.manifest import ModelFile, ModelFormat
from truerate.bundle.xgboost_file import is_ubj
from truerate.errors import ModelError, import_extra

MAX_MODEL_BYTES = 1 << 30


@dataclass(frozen=True)
class Saved:
    format: ModelFormat
    content: bytes
    estimator: Any = None  # the whole thing that the user called, if it was an object
    booster_owner: Any = None  # the part of it that holds the trees
    calibrator: Any = None
    meta: dict[str, Any] = field(default_factory=dict)
    is_trusted: bool = True  # the library wrote the content just now, so it cannot be damaged

    @property
    def file_name(self) -> ModelFile:
        if self.format == "xgboost":
            return "model.ubj" if is_ubj(self.content) else "model.json"
        return "model.txt" if self.format == "lightgbm" else "model.pkl"


def library_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def read_file(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_MODEL_BYTES:
            raise ModelError(
                f"{path} has {size:,} bytes; the limit is {MAX_MODEL_BYTES >> 30} GiB."
            )
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def unpickle(content: bytes, path: Path) -> Any:
    import joblib

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return joblib.load(BytesIO(content))
    except Exception as error:  # unpickling runs the file's own code, which can raise anything
        raise ModelError(
            f"{path} is not LightGBM text, XGBoost JSON or UBJ, or a pickle that loads here "
            f"({type(error).__name__}: {str(error)[:160]}). Check that the copy is complete, and "
            "that the packages that it was made with are installed."
        ) from error


def from_file(path: Path) -> Saved:
    content = read_file(path)
    text = content.removeprefix(b"\xef\xbb\xbf")
    if text.startswith(b"tree"):
        return Saved("lightgbm", text.replace(b"\r\n", b"\n"), is_trusted=False)
    if b'"tree_info"' in text[:100_000] and b'"learner"' not in text and text.startswith(b"{"):
        raise ModelError(f"{path} comes from dump_model, which rounds. Save it with save_model.")
    if text.startswith(b"{"):
        return Saved("xgboost", text, is_trusted=False)
    if text.startswith(b"CBM1"):
        catboost = import_extra("catboost", extra="catboost")
        try:
            return from_object(catboost.CatBoostClassifier().load_model(blob=content))
        except catboost.CatBoostError as error:
            raise ModelError(f"{path} is not a whole CatBoost classifier: {error}") from error
    return from_object(unpickle(content, path))


def from_object(thing: Any) -> Saved:
    if isinstance(thing, dict):
        if "model" not in thing:
            raise ModelError(f'The saved dict has no "model". Its keys are {list(thing)}.')
        meta = json.loads(json.dumps(dict(thing.get("meta") or {}), default=_as_json))
        return replace(from_object(thing["model"]), calibrator=thing.get("calibrator"), meta=meta)
    core = unwrapped(thing)
    inner = unwrapped(single.estimator) if (single := single_calibrated(core)) else core
    if library_of(inner) == "lightgbm":
        booster = getattr(inner, "booster_", inner)
        return Saved("lightgbm", booster.model_to_string().encode(), core, inner)
    if library_of(inner) == "xgboost":
        booster = inner.get_booster() if hasattr(inner, "get_booster") else inner
        return Saved("xgboost", bytes(booster.save_raw("ubj")), core, inner)
    if not hasattr(thing, "predict_proba") or not hasattr(thing, "classes_"):
        raise ModelError(
            f"A {type(thing).__name__} is not a fitted classifier with predict_proba. Save the "
            'fitted model itself, or the dict {"model": ..., "calibrator": ..., "meta": ...}.'
        )
    return Saved("pickle", pickle.dumps(thing, protocol=5), thing)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def unwrapped(thing: Any) -> Any:
    """Look through wrappers that change no answer."""
    kind = type(thing).__name__
    if kind == "FrozenEstimator":
        return unwrapped(thing.estimator)
    if kind == "Pipeline" and all(step in (None, "passthrough") for _, step in thing.steps[:-1]):
        return unwrapped(thing.steps[-1][1])
    return unwrapped(thing.best_estimator_) if hasattr(thing, "best_estimator_") else thing


def single_calibrated(thing: Any) -> Any:
    """Return a CalibratedClassifierCV's one member, if its calibrators are plain numbers to us."""
    members = getattr(thing, "calibrated_classifiers_", [])
    if len(members) != 1:
        return None
    on_margins = hasattr(members[0].estimator, "decision_function")
    return members[0] if members[0].method != "temperature" or on_margins else None


def parts(thing: Any, depth: int = 0) -> Iterator[Any]:
    """Yield an estimator and those inside it: steps, transformers, members of an ensemble."""
    if depth > 12:
        return
    if isinstance(thing, list | tuple):
        inside = list(thing[:100])
    elif library_of(thing) in ("sklearn", "lightgbm", "xgboost", "catboost"):
        yield thing
        inside = list(getattr(thing, "__dict__", {}).values())
    else:
        return
    for part in inside:
        yield from parts(part, depth + 1)


def missing_value(saved: Saved) -> float | None:
    """Return what an XGBoost estimator reads as missing, which its model file does not say."""
    missing = getattr(saved.booster_owner, "missing", None)
    return None if missing is None or np.isnan(missing) else float(missing)
