"""Several libraries on one split. Each is calibrated alike, and assigns by argmax."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.decisions import Argmax
from truerate.calibration.fitting import fit_calibrator
from truerate.calibration.links import Link, margins_of
from truerate.calibration.metrics import measure
from truerate.model.libraries.calls import predict_proba
from truerate.settings import Library, Settings
from truerate.training.train import Prepared, fit_booster

Margins = Callable[[str], Floats]  # from the name of a part of the split


@dataclass(frozen=True)
class Contender:
    name: str
    seconds: float  # to fit
    accuracy: float
    macro_f1: float
    log_loss: float


def compare(prepared: Prepared, settings: Settings) -> list[Contender]:
    fitters: dict[str, Callable[[], Margins]] = {
        "logistic regression": partial(_estimator, prepared, _logistic(prepared)),
        "scikit-learn boosting": partial(
            _estimator, prepared, _histogram_boosting(prepared, settings)
        ),
        "LightGBM": partial(_booster, prepared, settings, "lightgbm"),
        "XGBoost": partial(_booster, prepared, settings, "xgboost"),
    }
    if find_spec("catboost"):
        fitters["CatBoost"] = partial(_catboost, prepared, settings)
    link: Link = "logistic" if prepared.classes.is_binary else "softmax"
    held_out, test = (
        prepared.data.y[rows] for rows in (prepared.split.calibration, prepared.split.test)
    )
    contenders = []
    for name, fit in fitters.items():
        start = time.perf_counter()
        margins = fit()
        seconds = time.perf_counter() - start
        calibrator = fit_calibrator(margins("calibration"), link, held_out, settings.train.method)
        probability = calibrator(margins("test"), link)
        scores = measure(probability, test, Argmax()(probability))
        contenders.append(
            Contender(name, seconds, scores.accuracy, scores.macro_f1, scores.log_loss)
        )
    return contenders


def _booster(prepared: Prepared, settings: Settings, library: Library) -> Margins:
    bundle = fit_booster(prepared, settings, library)
    return lambda part: bundle.predict(prepared.part(part)[0].table).margins


def _estimator(prepared: Prepared, estimator: Any) -> Margins:
    data, split = prepared.data, prepared.split
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a baseline that has not quite converged is still one
        estimator.fit(data.x[split.train], data.y[split.train])
    return lambda part: margins_of(predict_proba(estimator, data.x[getattr(split, part)]))


def _logistic(prepared: Prepared) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", max_categories=100), prepared.data.categorical),
        remainder=make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=300))


def _histogram_boosting(prepared: Prepared, settings: Settings) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    few_levels = [0 < len(feature.levels) < 255 for feature in prepared.data.features]  # its limit
    return HistGradientBoostingClassifier(
        max_iter=1000,
        early_stopping=True,
        categorical_features=few_levels,
        random_state=settings.train.seed,
    )


def _catboost(prepared: Prepared, settings: Settings) -> Margins:
    import pandas as pd
    from catboost import CatBoostClassifier

    data, split = prepared.data, prepared.split
    frame = pd.DataFrame(data.x)
    for index in data.categorical:
        frame[index] = np.nan_to_num(data.x[:, index], nan=-1).astype(int)
    model = CatBoostClassifier(
        iterations=500,
        learning_rate=0.1,
        early_stopping_rounds=30,
        cat_features=data.categorical,
        random_seed=settings.train.seed,
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(
        frame.iloc[split.fit],
        data.y[split.fit],
        eval_set=(frame.iloc[split.stop], data.y[split.stop]),
    )
    return lambda part: margins_of(predict_proba(model, frame.iloc[getattr(split, part)]))
