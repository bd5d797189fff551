"""Tell what kind of model a file holds, and load it."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from truerate.errors import ModelError
from truerate.importing.saved import xgboost_binary, xgboost_releases
from truerate.importing.saved.mlflow_folders import MLMODEL, read_folder
from truerate.importing.saved.mlflow_registry import fetched, is_address
from truerate.importing.saved.model import Saved, from_object
from truerate.importing.saved.skops_files import MAX_MODEL_BYTES, ZIP_START, load_skops
from truerate.importing.saved.unpickling import Unpickled, unpickle
from truerate.model.libraries.catboost import read_catboost
from truerate.settings import Settings

# How XGBoost's dump_model and get_dump begin: trees or a linear model, as text or as JSON.
_XGBOOST_DUMP = re.compile(rb'booster\[0\]|0:\[|0:leaf|bias:|[\[{\s]+"(nodeid|bias)"|\[\s*"')


def read_saved(
    model: Any, calibrator: Any, settings: Settings, *, trust: Collection[str] = ()
) -> Saved:
    """Each is an object or a path, and `model` may be an MLflow address. `calibrator` may be None.

    `trust` names further classes and functions that a skops file may use.
    """
    if not isinstance(model, str | Path):
        saved = from_object(model)
    elif is_address(str(model)):
        with fetched(str(model), settings) as copy:
            try:
                saved = _from_path(copy.path, trust)
            except ModelError as error:  # the copy's path would mean nothing to the user
                raise ModelError(str(error).replace(str(copy.path), str(model))) from error
        only_in_folder = {key: id_ for key, id_ in saved.origin.items() if key not in copy.origin}
        saved = replace(saved, origin=copy.origin | only_in_folder)
    else:
        path = Path(model)
        path = path.parent if path.name == MLMODEL else path
        saved = _from_path(path, trust)
        name = {"folder": path.resolve().name} if path.is_dir() else {"file": path.name}
        saved = replace(saved, origin=name | saved.origin)
    if isinstance(calibrator, str | Path):
        calibrator = _load_object(read_file(Path(calibrator)), Path(calibrator), trust).thing
    return saved if calibrator is None else replace(saved, calibrator=calibrator)


def _from_path(path: Path, trust: Collection[str]) -> Saved:
    if not path.is_dir():
        return from_file(path, trust)
    folder = read_folder(path)
    try:
        return folder.completed(from_file(folder.model_file, trust))
    except ModelError as error:
        if not folder.has_code or not isinstance(error.__cause__, ImportError):
            raise
        raise ModelError(
            f"{error} The MLflow folder's own code (code_paths) is not run: install it as a "
            "package, here and at night."
        ) from error


def read_file(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_MODEL_BYTES:
            raise ModelError(
                f"{path} has {size:,} bytes; the limit is {MAX_MODEL_BYTES >> 30} GiB."
            )
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def from_file(path: Path, trust: Collection[str] = ()) -> Saved:
    content = read_file(path)
    text = content.removeprefix(b"\xef\xbb\xbf")
    if text.startswith(b"tree"):
        return Saved("lightgbm", text.replace(b"\r\n", b"\n"), is_trusted=False)
    if b'"tree_info"' in text[:100_000] and b'"learner"' not in text and text.startswith(b"{"):
        raise ModelError(f"{path} comes from dump_model, which rounds. Save it with save_model.")
    if _XGBOOST_DUMP.match(text):
        raise ModelError(
            f"{path} is a dump, from XGBoost's dump_model, which leaves out the objective and the "
            'base score. Save the model with save_model("model.json").'
        )
    if xgboost_binary.is_binary(content) or text.startswith((b"{", b"CONFIG-offset:")):
        file = xgboost_releases.restated(text)
        return Saved(
            "xgboost", file.content, is_trusted=False, classes=file.classes, missing=file.missing
        )
    if text.startswith(b"CBM1"):
        return from_object(read_catboost(content))
    loaded = _load_object(content, path, trust)
    return replace(from_object(loaded.thing), sklearn_version=loaded.sklearn_version)


def _load_object(content: bytes, path: Path, trust: Collection[str]) -> Unpickled:
    # Whoever is handed a .skops file expects no pickle to run, whatever the file really holds.
    if path.suffix.lower() == ".skops" or content.startswith(ZIP_START):
        return load_skops(content, path, trust)
    return unpickle(content, path)
