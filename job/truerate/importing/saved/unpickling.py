"""Load a pickle that older libraries wrote, so that it answers as it did under them."""

import bz2
import gzip
import lzma
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from truerate.errors import ModelError
from truerate.importing.saved import xgboost_releases
from truerate.importing.saved.wrappers import find_all
from truerate.model.libraries.old_trees import for_any_release

# By a file's first bytes: the compressions that joblib offers without another package.
_DECOMPRESS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZ": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00": lzma.decompress,
}


@dataclass(frozen=True)
class Unpickled:
    thing: Any
    sklearn_version: str | None  # the one that pickled it, if that is not the installed one


def unpickle(content: bytes, path: Path) -> Unpickled:
    import joblib

    try:
        plain = _decompressed(content)
        if b"xgboost" in plain or b"sklearn.tree" in plain:
            return restored(lambda: _load_with_stand_ins(plain))
        return restored(lambda: joblib.load(BytesIO(plain)))
    except Exception as error:  # unpickling runs the file's own code, which can raise anything
        raise ModelError(
            f"{path} is not LightGBM text, an XGBoost model, or a pickle that loads here "
            f"({type(error).__name__}: {str(error)[:160]}). Check that the copy is complete, and "
            "that the packages that it was made with are installed."
        ) from error


def restored(load: Callable[[], Any]) -> Unpickled:
    """Load objects that older libraries may have saved, and note which scikit-learn did."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        thing = load()
        _add_newer_attributes(thing)
    # scikit-learn drops the version from what it loads, and tells it only in a warning.
    versions = (getattr(each.message, "original_sklearn_version", "") for each in caught)
    return Unpickled(thing, next((each for each in versions if each[:1].isdigit()), None))


def _decompressed(content: bytes) -> bytes:
    for first_bytes, decompress in _DECOMPRESS.items():
        if content.startswith(first_bytes):
            return decompress(content)
    return content


def _load_with_stand_ins(content: bytes) -> Any:
    """Load as joblib does, but also the old trees and boosters that today's libraries refuse."""
    from joblib.numpy_pickle import NumpyArrayWrapper, NumpyUnpickler

    class AnyArray(NumpyArrayWrapper):  # type: ignore[misc]
        def read_array(self, unpickler: Any, *arguments: Any) -> Any:
            # An array of objects, such as gradient boosting's trees, is a pickle inside the pickle.
            if self.dtype.hasobject:
                return Unpickler("", unpickler.file_handle, ensure_native_byte_order=True).load()
            return super().read_array(unpickler, *arguments)

    stand_ins: dict[tuple[str, str], type] = {
        ("joblib.numpy_pickle", "NumpyArrayWrapper"): AnyArray
    }
    if b"xgboost" in content:
        stand_ins |= _xgboost_stand_ins()

    class Unpickler(NumpyUnpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            module = "sklearn._loss._loss" if module == "_loss" else module  # as 1.5 misnamed it
            if stand_in := stand_ins.get((module, name)):
                return stand_in
            return for_any_release(super().find_class(module, name))

    return Unpickler("", BytesIO(content), ensure_native_byte_order=True).load()


def _xgboost_stand_ins() -> dict[tuple[str, str], type]:
    """For what XGBoost pickled before 1.6."""
    import xgboost
    from sklearn.preprocessing import LabelEncoder

    class AnyBooster(xgboost.Booster):
        def __setstate__(self, state: dict[str, Any]) -> None:
            self.__class__ = xgboost.Booster  # type: ignore[assignment]
            snapshot = bytes(state["handle"] or b"")
            if not snapshot or not xgboost_releases.is_old_snapshot(snapshot):
                xgboost.Booster.__setstate__(self, state)
                return
            names = state.get("feature_names") or ()
            model = xgboost_releases.restated(snapshot, feature_names=names)
            xgboost.Booster.__init__(self, model_file=bytearray(model.content))

    return {
        ("xgboost.core", "Booster"): AnyBooster,
        ("xgboost.compat", "XGBoostLabelEncoder"): LabelEncoder,
    }


def _add_newer_attributes(thing: Any) -> None:
    """Give old estimators the attributes that today's methods look for."""
    for part in find_all(thing, "CalibratedClassifierCV", "_CalibratedClassifier"):
        if "base_estimator" in vars(part):  # its name before scikit-learn 1.2
            vars(part).setdefault("estimator", part.base_estimator)
    for part in find_all(thing, "LGBMModel"):
        if part._Booster is not None:
            part.fitted_ = True
    for part in find_all(thing, "XGBModel"):
        import xgboost

        if "_features_count" in vars(part) and "best_ntree_limit" not in vars(part):
            # Up to 1.3, an estimator used every round unless it had stopped early itself.
            part.get_booster().set_attr(best_iteration=None)
        for name, default in vars(xgboost.XGBModel()).items():
            vars(part).setdefault(name, default)
        if part.missing is None:
            part.missing = float("nan")
