"""Find the model, and any calibrator and notes, in whatever a user saved."""

import json
import logging
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from truerate.errors import ModelError, listing
from truerate.importing.saved import xgboost_releases
from truerate.importing.saved.wrappers import is_a, layers, library_of, own_classes, unwrapped
from truerate.model.formats.trees import TreeModel
from truerate.model.formats.xgboost import is_ubj
from truerate.model.interface import ModelFile, ModelFormat
from truerate.model.loading import read_trees

log = logging.getLogger(__name__)

_MADE_UP_NAME = re.compile(r"(Column_|f)?(\d+)")
# Classifiers of two classes whose `decision_function` is the log-odds of their probability.
_LOGISTIC = ("LogisticRegression", "HistGradientBoostingClassifier", "LinearDiscriminantAnalysis")


@dataclass(frozen=True)
class Saved:
    format: ModelFormat
    content: bytes
    estimator: Any = None  # the whole thing that the user called, if it was an object
    booster_owner: Any = None  # the part of it that holds the trees
    calibrator: Any = None
    meta: dict[str, Any] = field(default_factory=dict)
    is_trusted: bool = True  # the library wrote the content just now, so it cannot be damaged
    classes: Sequence[Any] = ()
    missing: float | None = None  # what XGBoost read as missing, if not only NaN
    sklearn_version: str | None = None  # the one that pickled it, if not the installed one
    origin: dict[str, str] = field(default_factory=dict)  # for the manifest

    @cached_property
    def trees(self) -> TreeModel | None:
        """The booster, if the content is one."""
        if self.format not in ("lightgbm", "xgboost"):
            return None
        return read_trees(self.format, self.content, self.missing)

    @cached_property
    def stored_names(self) -> tuple[str, ...]:
        """The features' names as the model holds them, if it does."""
        names = self.trees.names if self.trees else ()
        for attribute in ("feature_names_in_", "feature_names_"):
            names = names or tuple(map(str, getattr(self.estimator, attribute, ())))
        for member in getattr(unwrapped(self.estimator), "calibrated_classifiers_", ()):
            if not names and library_of(member.estimator) in ("lightgbm", "xgboost"):
                names = from_object(member.estimator).stored_names  # old wrappers keep none
        return names

    @property
    def own_names(self) -> tuple[str, ...]:
        """The same, unless its library made them up for a bare array."""
        matches = map(_MADE_UP_NAME.fullmatch, self.stored_names)
        are_made_up = all(match and int(match[2]) == i for i, match in enumerate(matches))
        return () if are_made_up else self.stored_names

    @property
    def file_name(self) -> ModelFile:
        if self.format == "xgboost":
            return "model.ubj" if is_ubj(self.content) else "model.json"
        return "model.txt" if self.format == "lightgbm" else "model.pkl"


def from_object(thing: Any) -> Saved:
    if isinstance(thing, dict):
        if "model" not in thing:
            raise ModelError(f'The saved dict has no "model". Its keys are {list(thing)}.')
        if unused := [key for key in thing if key not in ("model", "calibrator", "meta")]:
            log.warning(
                "Only model, calibrator and meta are read from the saved dict, and not %s. If that "
                "changes the answers, put it in a Pipeline with the model. --expect can check.",
                listing(unused),
            )
        meta = json.loads(json.dumps(dict(thing.get("meta") or {}), default=_as_json))
        return replace(from_object(thing["model"]), calibrator=thing.get("calibrator"), meta=meta)
    member = single_member(thing)
    owner = unwrapped(member.estimator if member else thing)
    # With `pred_early_stop`, LightGBM's estimator stops summing trees once a row is sure enough.
    stops_early = getattr(owner, "_other_params", {}).get("pred_early_stop")
    if library_of(owner) == "lightgbm" and not stops_early:
        content = getattr(owner, "booster_", owner).model_to_string().encode()
        return Saved("lightgbm", content, thing, owner, classes=own_classes(thing))
    if library_of(owner) == "xgboost":
        booster = owner.get_booster() if hasattr(owner, "get_booster") else owner
        file = xgboost_releases.restated(bytes(booster.save_raw("ubj")))
        missing = getattr(owner, "missing", file.missing)
        return Saved(
            "xgboost",
            file.content,
            thing,
            owner,
            classes=own_classes(thing) or file.classes,
            missing=None if missing is None or np.isnan(missing) else float(missing),
        )
    if not hasattr(thing, "predict_proba") or not hasattr(thing, "classes_"):
        raise ModelError(
            f"A {type(thing).__name__} is not a fitted classifier with predict_proba. Save the "
            'fitted model itself, or the dict {"model": ..., "calibrator": ..., "meta": ...}.'
        )
    return as_pickle(Saved("pickle", b"", thing, classes=own_classes(thing)))


def as_pickle(saved: Saved) -> Saved:
    """Return the model in the form that its own library scores."""
    try:
        content = pickle.dumps(saved.estimator, protocol=5)
    except (pickle.PicklingError, AttributeError) as error:  # a lambda, or a notebook's class
        raise ModelError(
            f"The model holds code that a night could not import ({error}). Move that code to a "
            "package that is installed here and at night, and save the model again."
        ) from error
    return replace(saved, format="pickle", content=content, booster_owner=None, missing=None)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def single_member(thing: Any) -> Any:
    """Return a CalibratedClassifierCV's member, an estimator with calibrators, if it has one."""
    core = unwrapped(thing)
    if type(core).__name__ != "CalibratedClassifierCV":
        return None
    members = getattr(core, "calibrated_classifiers_", [])
    return members[0] if len(members) == 1 else None


def raw_score_scale(estimator: Any, trees: TreeModel | None) -> float | None:
    """Return the factor from a model's raw score to its log-odds, or None if there is none."""
    if trees:
        return trees.scale
    last = layers(estimator)[-1]
    if len(last.classes_) > 2:
        return None
    if is_a(last, "LGBMClassifier"):
        return read_trees("lightgbm", last.booster_.model_to_string().encode(), None).scale
    is_logistic = is_a(last, *_LOGISTIC, "XGBClassifier", "CatBoostClassifier")
    return 1.0 if is_logistic or getattr(last, "loss", None) in ("log_loss", "deviance") else None
