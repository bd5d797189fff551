"""Make and judge bundles. `data` is a query file, a data file or a DataFrame, with `label`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from truerate.api.context import Config, project, settings_of
from truerate.api.tables import as_rows
from truerate.bundle import saved as saved_models
from truerate.bundle.bundle import Bundle
from truerate.bundle.calibrating import calibrated, decision_rule, with_calibrator
from truerate.bundle.importing import Given, is_calibrated, make_bundle
from truerate.bundle.labelled import Labelled, read_labelled
from truerate.bundle.store import Store
from truerate.calibration.calibrators import Uncalibrated, method_name
from truerate.errors import ModelError, SettingsError
from truerate.secrets import read_text
from truerate.settings import Level, Method, Settings
from truerate.training import compare as comparing
from truerate.training import evaluation as evaluating
from truerate.training import train as training
from truerate.training.evaluation import Evaluation

Levels = Mapping[str, Sequence[Level] | None]


@dataclass(frozen=True)
class Made:
    """A new version."""

    version: str
    is_current: bool
    method: str
    rule: str
    obstacle: str | None  # why the engine cannot score it, if it cannot
    evaluation: Evaluation | None = None


def import_model(
    model: Any,
    config: Config = None,
    *,
    data: Any = None,
    method: Method | None = None,
    calibrator: Any = None,
    features: Sequence[str] = (),
    classes: Sequence[Level] = (),
    levels: Levels | str | Path | None = None,
    missing: float | None = None,
    promote: bool = False,
) -> Made:
    """Make a bundle from a model, or from its file. Loading a pickle runs its code.

    A calibrator that comes with the model is kept, unless `method` asks for a new one.
    """
    settings, is_file = settings_of(config), isinstance(model, str | Path)
    saved = saved_models.from_file(Path(model)) if is_file else saved_models.from_object(model)
    if isinstance(calibrator, str | Path):
        calibrator = saved_models.unpickle(
            saved_models.read_file(Path(calibrator)), Path(calibrator)
        )
    if calibrator is not None:
        saved = replace(saved, calibrator=calibrator)
    bundle = make_bundle(
        saved, Given(features, classes, _levels(levels), missing, settings.positive)
    )
    method = method or (None if is_calibrated(saved) else "auto")
    if bundle.trees and not bundle.manifest.model.is_classifier and (data is None or not method):
        raise _not_a_classifier(bundle)
    if data is not None:
        bundle = _calibrated(bundle, settings, data, method)
    elif method not in (None, "none"):
        raise SettingsError(
            "A calibrator is fitted on labelled rows that the model was not trained on. Give them "
            "with --data, or keep the model's own probabilities with --method none."
        )
    else:
        bundle = with_calibrator(
            bundle,
            method and Uncalibrated(),
            decision=decision_rule(settings.decision, bundle, None),
        )
    return _save(bundle, settings, promote)


def calibrate(
    data: Any,
    config: Config = None,
    *,
    method: Method = "auto",
    model: str | None = None,
    promote: bool = False,
) -> Made:
    """Refit a version's calibrator and decision rule, as a new version."""
    settings = settings_of(config)
    parent = Store(settings).load(model)
    bundle = _calibrated(parent, settings, data, method)
    return _save(bundle.changed(made_by="calibrate", parent=parent.version), settings, promote)


def train(
    config: Config = None, *, data: Any = None, promote: bool = False, **options: Any
) -> Made:
    """Make a bundle from `data`, or the `training` setting. `options` are those of [train]."""
    settings = settings_of(config).changed(train=options)
    prepared = training.prepare(_read(settings, data, in_order=True), settings)
    bundle, evaluation = training.train(prepared, settings)
    made = _save(bundle, settings, promote)
    return replace(made, evaluation=replace(evaluation, model_version=made.version))


def compare(
    config: Config = None, *, data: Any = None, **options: Any
) -> list[comparing.Contender]:
    """Fit several libraries on the split that `train` would use. Nothing is saved."""
    settings = settings_of(config).changed(train=options)
    return comparing.compare(
        training.prepare(_read(settings, data, in_order=True), settings), settings
    )


def evaluate(
    data: Any, config: Config = None, *, model: str | None = None, html: str | Path | None = None
) -> Evaluation:
    """Measure a version before and after calibration, and say what is wrong and why."""
    settings = settings_of(config)
    bundle = Store(settings).load(model)
    evaluation = evaluating.evaluate(bundle, *_read(settings, data).known(bundle.classes, settings))
    if html:
        from truerate.report.pages import evaluation_page, save_page

        save_page(evaluation_page(evaluation), Path(html))
    return evaluation


def _read(settings: Settings, data: Any, *, in_order: bool = False) -> Labelled:
    rows = None if data is None else as_rows(data, settings)
    with project(settings) as session:
        return read_labelled(session, rows, in_order=in_order)


def _calibrated(bundle: Bundle, settings: Settings, data: Any, method: Method | None) -> Bundle:
    if method == "none" and not bundle.manifest.model.is_classifier:
        raise _not_a_classifier(bundle)
    rows, labels = _read(settings, data).known(bundle.classes, settings)
    return calibrated(bundle, rows, labels, method, settings.decision)


def _not_a_classifier(bundle: Bundle) -> ModelError:
    return ModelError(
        f"The model's objective is {bundle.trees and bundle.trees.objective}, so its outputs are "
        "not probabilities. To use them as margins, fit a calibrator with --data and --method auto."
    )


def _levels(levels: Levels | str | Path | None) -> Levels:
    if not isinstance(levels, str | Path):
        return levels or {}
    try:
        return {
            name: known and list(known)
            for name, known in json.loads(read_text(Path(levels))).items()
        }
    except (AttributeError, TypeError, ValueError):
        raise SettingsError(
            f'{levels} must be JSON such as {{"colour": ["blue", "red"]}}.'
        ) from None


def _save(bundle: Bundle, settings: Settings, promote: bool) -> Made:
    store, manifest = Store(settings), bundle.manifest
    version = store.save(bundle, promote=promote)
    return Made(
        version,
        store.current() == version,
        method_name(manifest.calibrator),
        manifest.decision.rule,
        bundle.obstacle,
    )
