"""Learn a pickle's features from the steps in it that can be understood, and from `--data`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from truerate.columns.categories import as_level
from truerate.columns.features import Feature
from truerate.importing.columns import booster_levels
from truerate.importing.folding.raw_columns import describe_column
from truerate.importing.folding.steps import NotFoldable, changes_nothing, class_name
from truerate.importing.folding.tracing import Flow, Making, Tracer, branches
from truerate.importing.kinds.data_forms import form_of, levels_in
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import from_object
from truerate.importing.saved.wrappers import (
    find_all,
    is_a,
    library_of,
    predicting_steps,
    unwrapped,
)

_HOLD_ENCODERS = ("Pipeline", "ColumnTransformer", "FeatureUnion", "_BaseEncoder")


def used_names(estimator: Any, names: Sequence[str]) -> list[str]:
    """Leave out the columns that the model drops before any step sees them."""
    used: set[int] = set()
    for step in _first_steps(estimator):
        if class_name(step) != "ColumnTransformer":
            return list(names)
        used.update(column for _, _, columns in branches(step) for column in columns or ())
    return [names[column] for column in sorted(used)]


def _first_steps(model: Any) -> Iterator[Any]:
    """Yield whatever is handed the raw table."""
    model = unwrapped(model)
    if is_a(model, "Pipeline") and library_of(model) in ("sklearn", "imblearn"):
        steps = (step for _, step in predicting_steps(model) if not changes_nothing(step))
        yield from _first_steps(next(steps))
        return
    members = [fold.estimator for fold in getattr(model, "calibrated_classifiers_", ())]
    if class_name(model) in ("VotingClassifier", "StackingClassifier", "OneVsRestClassifier"):
        members = [] if getattr(model, "passthrough", False) else model.estimators_
    for member in members:
        yield from _first_steps(member)
    if not members:
        yield model


def encoded_features(estimator: Any, names: Sequence[str]) -> dict[str, Feature]:
    """Return the features that an encoder seems to read.

    Behind a step that is not understood, a column is known only by its name, and may have changed.
    """
    tracer, source_of = Tracer(), {name: source for source, name in enumerate(names)}
    for part in [unwrapped(estimator), *find_all(estimator, *_HOLD_ENCODERS)]:
        own = getattr(part, "feature_names_in_", names if part is unwrapped(estimator) else ())
        if len(own) and not any(making.step is part for making in tracer.makings):
            with suppress(NotFoldable, AttributeError):  # the second from another release's steps
                tracer.through(part, Flow.raw([source_of.get(name, -1) for name in own]), "")
    first_steps: dict[int, list[Making]] = defaultdict(list)
    for making in tracer.makings:
        if making.input.is_unchanged and making.role in ("fills", "encodes"):
            first_steps[making.input.source].append(making)
    found = {}
    for source, name in enumerate(names):
        with suppress(NotFoldable):
            column = describe_column(name, first_steps[source], is_passed_through=False)
            if column.levels:
                is_text = isinstance(column.levels[0], str)
                alike = (x for x in column.levels if isinstance(x, str) == is_text)
                found[name] = Feature(
                    name,
                    "any",
                    tuple(map(as_level, alike)),
                    form="text" if is_text else "level",
                    null_is_none=column.null is None,
                )
    return found


def own_category_features(
    estimator: Any, names: Sequence[str], options: ImportOptions
) -> dict[str, Feature]:
    """Return the features that were pandas categories, by a booster in it or by `--levels`."""
    by_stored_name, found = {name.replace(" ", "_"): name for name in names}, {}
    for booster in find_all(estimator, "Booster"):
        if trees := from_object(booster).trees:
            stored = (name.rpartition("__")[2].replace(" ", "_") for name in trees.names)
            raw_names = [by_stored_name.get(name) for name in stored]
            for column, levels in booster_levels(trees, raw_names, options).items():
                found[raw_names[column]] = levels
    found |= {name: tuple(levels) for name, levels in options.levels.items() if levels}
    return {name: Feature(name, "category", levels) for name, levels in found.items() if name}


def feature_in_data(name: str, options: ImportOptions) -> Feature:
    values = options.data_column(name)
    form = form_of(values)
    return Feature(name, "any", tuple(levels_in(values)) if form == "text" else (), form=form)


def fits_data(feature: Feature, options: ImportOptions) -> bool:
    """Tell whether most of the feature's values in `--data`, if there are any, are its levels."""
    if (values := options.data_column(feature.name)) is None:
        return True
    codes, n_unseen = feature.read(values)
    return bool(n_unseen <= np.count_nonzero(~np.isnan(codes)))
