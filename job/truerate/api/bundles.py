"""Train, calibrate and evaluate.

`data` is a query file, a data file or a table. It has `label`, or else takes one from `events`.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from truerate.api.context import Config, settings_of
from truerate.api.tables import as_rows
from truerate.api.versions import log_changes
from truerate.bundle.bundle import Bundle
from truerate.bundle.changes import Changes
from truerate.bundle.store import Store
from truerate.calibration.calibrators import method_name
from truerate.errors import ModelError
from truerate.explaining.promotion import changes_between
from truerate.project import open_project
from truerate.settings import Method, Settings
from truerate.training import compare as comparing
from truerate.training import evaluation as evaluating
from truerate.training import train as training
from truerate.training.calibrating import calibrated
from truerate.training.evaluation import Evaluation
from truerate.training.labelled import Labelled, read_labelled
from truerate.training.outcomes import labelled_by_events, timed_by_events, timing_of


@dataclass(frozen=True)
class Made:
    """A new version."""

    version: str
    is_current: bool
    method: str
    rule: str
    fallback_reason: str | None  # why the engine cannot score it, if it cannot
    evaluation: Evaluation | None = None
    notes: tuple[str, ...] = ()  # how the model and the rows were read
    changes: Changes | None = None  # from the version that it replaced as current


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
    notes: list[str] = []
    bundle = calibrated_on(parent, settings, data, method, notes)
    made = save(bundle.changed(made_by="calibrate", parent=parent.version), settings, promote)
    return replace(made, notes=tuple(notes))


def train(
    config: Config = None, *, data: Any = None, promote: bool = False, **options: Any
) -> Made:
    """Make a bundle from `data`, or the `training` setting. `options` are those of [train]."""
    settings = settings_of(config).changed(train=options)
    prepared = training.prepare(_read(settings, data, in_order=True, timed=True), settings)
    bundle, evaluation = training.train(prepared, settings)
    made = save(bundle, settings, promote)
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
    rows, labels = _read(settings, data).known(bundle.classes, settings)
    evaluation = replace(evaluating.evaluate(bundle, rows, labels), notes=list(rows.notes))
    if html:
        from truerate.report.pages.evaluation import evaluation_page
        from truerate.report.pages.rendering import save_page

        save_page(evaluation_page(evaluation, settings), Path(html))
    return evaluation


def _read(
    settings: Settings, data: Any, *, in_order: bool = False, timed: bool = False
) -> Labelled:
    """`timed` asks when events came, even of rows that have their own label."""
    rows = None if data is None else as_rows(data, settings)
    with open_project(settings) as project:
        labelled = project.session.retrying(
            lambda: read_labelled(project.session, rows, in_order=in_order),
            "read the labelled rows",
        )
        if labelled.is_from_events:
            return labelled_by_events(project.session, labelled)
        return timed_by_events(project.session, labelled) if timed else labelled


def calibrated_on(
    bundle: Bundle, settings: Settings, data: Any, method: Method | None, notes: list[str]
) -> Bundle:
    if method == "none" and not bundle.manifest.model.is_classifier:
        raise not_a_classifier("is not a classifier's")
    rows, labels = _read(settings, data, timed=True).known(bundle.classes, settings)
    notes += rows.notes
    timing = timing_of(rows, settings) or bundle.manifest.timing
    return calibrated(bundle, rows, labels, method, settings.decision).changed(timing=timing)


def not_a_classifier(objective: str) -> ModelError:
    return ModelError(
        f"The model's objective {objective}, so its outputs are not probabilities. To use them as "
        "margins, fit a calibrator with --data and --method auto."
    )


def save(bundle: Bundle, settings: Settings, promote: bool) -> Made:
    store, manifest = Store(settings), bundle.manifest
    previous = store.current() if promote else None
    version = store.save(bundle, promote=promote)
    if changes := changes_between(settings, previous, version) if previous else None:
        log_changes(changes)
    return Made(
        version,
        store.current() == version,
        method_name(manifest.calibrator),
        manifest.decision.rule,
        bundle.model.fallback_reason,
        changes=changes,
    )
