"""Make a bundle from a saved model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from truerate.api.bundles import Made, calibrated_on, not_a_classifier, save
from truerate.api.context import Config, settings_of
from truerate.api.tables import as_rows
from truerate.bundle.bundle import Bundle
from truerate.calibration.calibrators import Scale, Uncalibrated, method_name
from truerate.calibration.decisions import Argmax, Threshold
from truerate.columns.names import is_among
from truerate.errors import SettingsError
from truerate.importing.bundling import is_calibrated, make_bundle
from truerate.importing.expectation import checked_bundle
from truerate.importing.facts.offsets import warn_of_offset
from truerate.importing.facts.rounds import describe_rounds
from truerate.importing.facts.thresholds import carried_over
from truerate.importing.kinds.folded import describe_folding
from truerate.importing.options import ImportOptions, Unsettled
from truerate.importing.saved.files import read_saved
from truerate.importing.saved.model import Saved
from truerate.project import open_project
from truerate.secrets import read_text
from truerate.settings import Level, Method, Settings
from truerate.training.calibrating import decision_rule
from truerate.training.labelled import read_rows
from truerate.training.outcomes import can_match_events

Levels = Mapping[str, Sequence[Level] | None]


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
    rounds: int | None = None,
    calibrator_input: Scale | None = None,
    expect: str | None = None,
    trust: Sequence[str] = (),
    promote: bool = False,
) -> Made:
    """Make a bundle from a model, its file, or its MLflow folder or address.

    Loading a pickle runs its code. A skops file may name only the types that models need, and
    those in `trust`.

    A calibrator that comes with the model is kept, unless `method` asks for a new one. `expect`
    names a column of `data` with the model's probabilities from where it was trained. The model is
    refused unless it reproduces them, before any new calibrator is fitted.
    """
    if calibrator_input not in (None, *get_args(Scale)):
        raise SettingsError(f"calibrator_input must be one of {', '.join(get_args(Scale))}.")
    if expect is not None and data is None:
        raise SettingsError("--expect names a column of --data. Give --data too.")
    settings = settings_of(config)
    saved = read_saved(model, calibrator, settings, trust=trust)

    @cache
    def read_data() -> pa.Table:
        rows = as_rows(data, settings)
        with open_project(settings) as project:
            return project.session.retrying(
                lambda: read_rows(project.session, rows), "read the rows"
            )

    options = ImportOptions(
        features=features,
        classes=classes,
        levels=_levels(levels),
        missing=missing,
        positive=settings.positive,
        calibrator_input=calibrator_input,
        rounds=rounds,
        has_rule=settings.decision.chosen is not None,
        read_data=None if data is None else read_data,
    )
    method, notes = method or (None if is_calibrated(saved) else "auto"), []
    if expect is None:
        imported = _unchecked_bundle(saved, options, keeps_calibrator=method is None)
    else:
        rows = read_data()
        imported, comparison = checked_bundle(saved, options, rows, expect)
        notes.append(
            f"It reproduces {expect} on {len(rows):,} rows, to within "
            f"{comparison.differences.max():.1g}."
        )
        names = rows.column_names
        if not is_among("label", names) and not can_match_events(names, settings):
            data = None
    if saved.format == "lightgbm":
        warn_of_offset(saved.content.decode())
    bundle = _finished(imported, saved, settings, data, method, notes)
    if not options.has_rule and isinstance(rule := bundle.manifest.decision, Threshold):
        notes.append(
            f"The model's own threshold is the rule: {bundle.classes[1]} is assigned from a "
            f"probability of {rule.threshold:.4g} up."
        )
    notes += describe_rounds(saved, rounds)
    if bundle.manifest.model.format == "folded":
        notes.append(describe_folding(bundle, has_data=options.read_data is not None))
    return replace(save(bundle, settings, promote), notes=tuple(notes))


def _unchecked_bundle(saved: Saved, options: ImportOptions, *, keeps_calibrator: bool) -> Bundle:
    """Make the bundle, without asking about a calibrator that is about to be replaced."""
    try:
        return make_bundle(saved, options)
    except Unsettled as question:
        if keeps_calibrator or "calibrator_input" not in question.readings[0]:
            raise
        bundle = make_bundle(saved, replace(options, **question.readings[0]))
        is_inside_model = method_name(bundle.manifest.calibrator) == "none"
        if is_inside_model or bundle.manifest.decision != Argmax():  # so it still counts
            raise
        return bundle


def _finished(
    imported: Bundle,
    saved: Saved,
    settings: Settings,
    data: Any,
    method: Method | None,
    notes: list[str],
) -> Bundle:
    """Give an imported bundle the calibrator and the decision rule that were asked for."""
    manifest = imported.manifest
    if method == "none" and manifest.model.format == "folded" and saved.calibrator is None:
        method = None  # a pipeline's own probabilities are those of any calibrator in it
    if not manifest.model.is_classifier and (data is None or not method):
        raise not_a_classifier(f"is {saved.trees and saved.trees.objective}")
    if data is not None:
        bundle = calibrated_on(imported, settings, data, method, notes)
    elif method not in (None, "none"):
        raise SettingsError(
            "A calibrator is fitted on labelled rows that the model was not trained on. Give them "
            "with --data, with a column named label, or keep the model's own probabilities with "
            "--method none."
        )
    else:
        bundle = imported.with_calibrator(
            method and Uncalibrated(),
            decision=decision_rule(settings.decision, imported, None),
        )
    if not isinstance(manifest.decision, Threshold):
        return bundle
    new, link = bundle.manifest.calibrator, manifest.model.link
    rule = carried_over(manifest.decision, old=manifest.calibrator, new=new, link=link)
    return bundle.changed(decision=rule)


def _levels(levels: Levels | str | Path | None) -> Levels:
    if not isinstance(levels, str | Path):
        return levels or {}
    try:
        return {
            name: known and list(known)
            for name, known in json.loads(read_text(Path(levels))).items()
        }
    except AttributeError, TypeError, ValueError:
        raise SettingsError(
            f'{levels} must be JSON such as {{"colour": ["blue", "red"]}}.'
        ) from None
