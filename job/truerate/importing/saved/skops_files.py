"""Load a skops file, if every type in it is one that a model needs or that the user trusts.

A skops file is a zip of plain data that names the classes and functions to rebuild it with. No
library is trusted whole: each also has functions that unpickle or evaluate what they are given,
such as `numpy.load`, and a `FunctionTransformer` would call them.
"""

import re
from collections.abc import Collection
from importlib import import_module
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from truerate.errors import ModelError
from truerate.importing.saved.unpickling import Unpickled, restored

MAX_MODEL_BYTES = 1 << 30
ZIP_START = b"PK\x03\x04"

# Beyond what skops trusts itself: scikit-learn's public estimators, arrays and ufuncs.
_NAMES_BY_MODULE = {
    "builtins": "dict frozenset object range",
    "catboost.core": "CatBoost CatBoostClassifier",
    "collections": "OrderedDict",
    "datetime": "date datetime timedelta timezone",
    "functools": "partial",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor",
    "numpy": "asarray clip dtype mean median nan_to_num number round",
    "pandas": "StringDtype",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy._external.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "scipy.sparse._csc": "csc_array csc_matrix",
    "scipy.sparse._csr": "csr_array csr_matrix",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": (
        "HalvingGridSearchCV HalvingRandomSearchCV _SubsampleMetaSplitter"
    ),
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "xgboost.callback": "EarlyStopping EvaluationMonitor",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBClassifier XGBModel XGBRanker XGBRegressor XGBRFClassifier",
}
_NEEDED = {f"{module}.{n}" for module, names in _NAMES_BY_MODULE.items() for n in names.split()}

# Modules that define only losses, splitters, metrics, kernels, samplers and the like.
_NEEDED_MODULE = re.compile(
    r"sklearn\.(_loss\.(_loss|link|loss)|feature_selection\._(mutual_info|univariate_selection)"
    r"|gaussian_process\.kernels|linear_model\._sgd_fast|model_selection\._split"
    r"|metrics\._(classification|dist_metrics|ranking|regression)"
    r"|neural_network\._stochastic_optimizers)"
    r"|imblearn\.(base|pipeline|(combine|ensemble|metrics|over_sampling|under_sampling)\._[\w.]+)"
)


def load_skops(content: bytes, path: Path, trust: Collection[str]) -> Unpickled:
    try:
        with ZipFile(BytesIO(content)) as archive:
            if (size := sum(each.file_size for each in archive.infolist())) > MAX_MODEL_BYTES:
                raise ModelError(
                    f"{path} unpacks to {size:,} bytes; the limit is {MAX_MODEL_BYTES >> 30} GiB."
                )
        import skops.io

        types = skops.io.get_untrusted_types(data=content)
        if others := [name for name in types if name not in trust and not _is_needed(name)]:
            raise ModelError(
                f"{path} names code that truerate does not trust: {', '.join(others)}. Loading "
                "the file would run it. If you know that code, and it is installed here and at "
                f"night, give --trust {','.join(sorted({*trust, *others}))}"
            )
        return restored(lambda: skops.io.loads(content, trusted=types))
    except ModelError:
        raise
    except Exception as error:  # each class restores itself, and can raise anything
        raise ModelError(
            f"{path} is not a skops file that loads here ({type(error).__name__}: "
            f"{str(error)[:160]}). Check that the copy is complete, and that the packages that it "
            "was made with are installed, with a skops at least as new."
        ) from error


def _is_needed(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if name in _NEEDED or not _NEEDED_MODULE.fullmatch(module):
        return name in _NEEDED
    # What a module merely imports from elsewhere is not its own.
    return getattr(getattr(import_module(module), attribute, None), "__module__", None) == module
