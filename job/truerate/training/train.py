"""From a labelled table to a calibrated bundle, judged on rows that took no part."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truerate.arrays import Codes
from truerate.bundle.bundle import Bundle
from truerate.columns.classes import Classes
from truerate.columns.names import folded
from truerate.errors import SettingsError
from truerate.importing.bundling import make_bundle
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import Saved
from truerate.machine import usable_cpus
from truerate.progress import track
from truerate.settings import Library, Settings
from truerate.training import splits
from truerate.training.boosters import Trainer, canonical
from truerate.training.calibrating import calibrated, require_enough
from truerate.training.dataset import Dataset, choose_features, columns_named, find_classes, prune
from truerate.training.evaluation import Evaluation, evaluate
from truerate.training.labelled import Labelled
from truerate.training.outcomes import timing_of
from truerate.training.tuning import Search, choose_parameters


@dataclass(frozen=True)
class Prepared:
    rows: Labelled
    classes: Classes
    data: Dataset
    split: splits.Split
    notes: list[str]

    def part(self, name: str) -> tuple[Labelled, Codes]:
        numbers = getattr(self.split, name)
        return self.rows.take(numbers), self.data.y[numbers]


def prepare(rows: Labelled, settings: Settings) -> Prepared:
    options, classes = settings.train, find_classes(rows, settings)
    rows, labels = rows.known(classes, settings)
    notes = list(rows.notes)
    columns_named(rows.table, list(filter(None, [options.time_column])), required_by="time_column")
    if options.time_column and rows.times is not None:
        split = splits.by_time(rows.times, settings.horizon_days or 0)
        if n_between := len(labels) - split.n_rows:
            notes.append(
                f"{n_between:,} rows are left out, because their outcomes overlap a later part of "
                f"the split (horizon_days is {settings.horizon_days})."
            )
    else:
        entity = columns_named(rows.table, options.entity, required_by="entity")
        ids = columns_named(
            rows.table, [name for name in settings.id if folded(name) != "score_date"]
        )
        split = splits.at_random(
            labels, splits.number_entities(rows.table, entity or ids), options.seed
        )
    if options.method != "none":
        require_enough(labels[split.calibration], classes)
    features = choose_features(rows.table.take(split.train), settings, notes)
    data = Dataset.of(rows.table, features, labels, len(classes))
    if options.prune:
        prefer = columns_named(rows.table, options.prefer, required_by="prefer")
        data = Dataset.of(
            rows.table, prune(data.take(split.train), prefer, notes), labels, len(classes)
        )
    return Prepared(rows, classes, data, split, notes)


def fit_booster(prepared: Prepared, settings: Settings, library: Library) -> Bundle:
    """Return an uncalibrated bundle, made from the first 64% alone."""
    options, data, split = settings.train, prepared.data, prepared.split
    fixed: dict[str, Any] = canonical(options.parameters if library == options.library else {})
    if options.scale_pos_weight:
        fixed["scale_pos_weight"] = options.scale_pos_weight
    if data.n_classes > 2 and "scale_pos_weight" in fixed:
        raise SettingsError("scale_pos_weight is for two classes. Use --class-weight balanced.")
    is_balanced = options.class_weight == "balanced" or fixed.get("is_unbalance")
    power = options.weight_power if is_balanced else 0
    counts = np.maximum(np.bincount(data.y[split.train], minlength=data.n_classes), 1)
    weights = counts ** -float(power)  # a power damps them; a factor would leave their ratios alone
    trainer = Trainer(
        library,
        weights * counts.sum() / (weights @ counts),
        settings.threads or usable_cpus(),
        options.seed,
    )
    parameters = choose_parameters(
        Search(trainer, data.take(split.fit), data.take(split.stop), fixed), options
    )
    with track("Fitting", parameters["n_estimators"]) as advance:
        content = trainer.fit(parameters, data.take(split.train), advance)
    weighting = {"class_weight": power} if power else {}
    if "scale_pos_weight" in parameters:
        weighting["scale_pos_weight"] = parameters["scale_pos_weight"]
    import_options = ImportOptions(
        features=[feature.name for feature in data.features],
        classes=prepared.classes,
        levels={f.name: f.levels for f in data.features if f.kind == "category"},
        positive=prepared.classes[-1],
        weighting=weighting,
    )
    bundle = make_bundle(Saved(library, content, meta={"parameters": parameters}), import_options)
    return bundle.changed(made_by="train", fitted_on=prepared.rows.take(split.train).spans)


def train(prepared: Prepared, settings: Settings) -> tuple[Bundle, Evaluation]:
    decision = settings.decision
    if not decision.chosen:
        decision = decision.model_copy(update={"rule": "macro_f1"})
    bundle = fit_booster(prepared, settings, settings.train.library)
    bundle = calibrated(bundle, *prepared.part("calibration"), settings.train.method, decision)
    evaluation = evaluate(bundle, *prepared.part("test"), training=prepared.part("train"))
    bundle = bundle.changed(timing=timing_of(prepared.rows, settings))
    return bundle, replace(evaluation, notes=prepared.notes)
