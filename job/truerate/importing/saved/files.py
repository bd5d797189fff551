"""Tell what kind of model a file holds, and load it."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from truerate.errors import ModelError, import_extra
from truerate.importing.saved import xgboost_binary, xgboost_releases
from truerate.importing.saved.model import Saved, from_object
from truerate.importing.saved.unpickling import unpickle
from truerate.settings import Settings

MAX_MODEL_BYTES = 1 << 30

# How XGBoost's dump_model and get_dump begin: trees or a linear model, as text or as JSON.
_XGBOOST_DUMP = re.compile(rb'booster\[0\]|0:\[|0:leaf|bias:|[\[{\s]+"(nodeid|bias)"|\[\s*"')


def read_saved(
    model: Any, calibrator: Any, settings: Settings, *, trust: Collection[str] = ()
) -> Saved:
    """Each is an object, or the path of its file. `calibrator` may be None."""
    saved = from_file(Path(model)) if isinstance(model, str | Path) else from_object(model)
    if isinstance(calibrator, str | Path):
        calibrator = unpickle(read_file(Path(calibrator)), Path(calibrator)).thing
    return saved if calibrator is None else replace(saved, calibrator=calibrator)


def read_file(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_MODEL_BYTES:
            raise ModelError(
                f"{path} has {size:,} bytes; the limit is {MAX_MODEL_BYTES >> 30} GiB."
            )
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def from_file(path: Path) -> Saved:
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
        catboost = import_extra("catboost", extra="catboost")
        try:
            return from_object(catboost.CatBoostClassifier().load_model(blob=content))
        except catboost.CatBoostError as error:
            raise ModelError(f"{path} is not a whole CatBoost classifier: {error}") from error
    loaded = unpickle(content, path)
    return replace(from_object(loaded.thing), sklearn_version=loaded.sklearn_version)
