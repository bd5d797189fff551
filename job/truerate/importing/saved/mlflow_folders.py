"""Read an MLflow folder's `MLmodel` file, which says where the model is. This needs no MLflow."""

import json
import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from truerate.errors import ModelError, listing
from truerate.importing.saved.model import Saved

log = logging.getLogger(__name__)

MLMODEL = "MLmodel"

# Each flavour that can be read, with its key for the model's file.
_FILE_KEYS = {"sklearn": "pickled_model", "lightgbm": "data", "xgboost": "data", "catboost": "data"}


@dataclass(frozen=True)
class MLflowFolder:
    model_file: Path
    ids: dict[str, str]  # of its run and its logged model, where it has them
    input_names: list[str]
    has_code: bool
    is_xgboost_estimator: bool

    def completed(self, saved: Saved) -> Saved:
        """Add what only the folder knows of its model, and warn of what MLflow did not keep."""
        if self.has_code:
            log.warning(
                "The MLflow model comes with code of its own (code_paths), which is not run or "
                "copied. Whatever the model needs of it must be installed here and at night."
            )
        if self.is_xgboost_estimator and saved.missing is None:
            log.warning(
                "MLflow's xgboost flavour does not keep an estimator's `missing`. If that was not "
                "NaN, give it with --missing. --expect can check."
            )
        if self.input_names and not saved.meta.get("features") and not saved.own_names:
            saved = replace(saved, meta=saved.meta | {"features": self.input_names})
        return replace(saved, origin=self.ids)


def read_folder(folder: Path) -> MLflowFolder:
    try:
        return _described(folder, yaml.safe_load(_inside(folder, MLMODEL).read_bytes()))
    except OSError as error:
        raise ModelError(
            f"Cannot read {folder / MLMODEL}: {error.strerror}. Give a model's file, or the "
            "MLflow folder that holds its MLmodel."
        ) from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{folder / MLMODEL} is not as MLflow writes it ({type(error).__name__}: "
            f"{str(error)[:160]}). Check that the copy is complete."
        ) from None


def _described(folder: Path, mlmodel: dict[str, Any]) -> MLflowFolder:
    flavours = mlmodel["flavors"]
    name = next((name for name in _FILE_KEYS if name in flavours), None)
    if name is None:
        raise ModelError(
            f"The MLflow model has only these flavours: {listing(flavours)}. A python_function is "
            "code, with no classes or probabilities that truerate can read. Log the classifier "
            "itself, with mlflow.sklearn, mlflow.lightgbm, mlflow.xgboost or mlflow.catboost."
        )
    flavour = flavours[name]
    _refuse_partial_file(name, flavour)
    inputs = json.loads((mlmodel.get("signature") or {}).get("inputs") or "[]")
    # A tensor's name is that of the whole array, and a bare array's columns are numbered.
    names = [each.get("name") for each in inputs if each["type"] != "tensor"]
    return MLflowFolder(
        _inside(folder, flavour[_FILE_KEYS[name]]),
        ids={key: str(mlmodel[key]) for key in ("run_id", "model_id") if mlmodel.get(key)},
        input_names=names if all(isinstance(each, str) for each in names) else [],
        has_code=bool(flavour.get("code")),
        is_xgboost_estimator=flavour.get("model_class", "").startswith("xgboost.sklearn."),
    )


def _refuse_partial_file(name: str, flavour: dict[str, Any]) -> None:
    """The xgboost and catboost flavours save only the trees, whatever class held them."""
    if name == "xgboost":
        kind = flavour.get("model_class", "xgboost.core.Booster")
        is_subclass = not kind.startswith("xgboost.")
    else:
        kind = flavour.get("model_type", "CatBoost")
        is_subclass = not re.fullmatch("CatBoost(Classifier|Regressor|Ranker)?", kind)
    if is_subclass:
        raise ModelError(
            f"The MLflow model was a {kind}, and the {name} flavour keeps only its trees. Log it "
            f"with mlflow.sklearn. If the class changes no answer, import {flavour['data']} itself."
        )
    if (form := flavour.get("save_format", "cbm")) != "cbm":
        raise ModelError(f"The CatBoost model was saved as {form}. Log it without `format`.")


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ModelError(
            f"{name} leads out of the MLflow folder {folder}. Put the file itself in the folder, "
            "or import it by its own path."
        )
    return folder / name
