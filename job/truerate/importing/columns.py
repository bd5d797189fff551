"""A saved model's features and classes: from the model itself, and from the user's options."""

from collections.abc import Sequence
from dataclasses import replace

from truerate.columns.categories import as_level
from truerate.columns.classes import Classes
from truerate.columns.features import MAX_FEATURES, Feature
from truerate.errors import ModelError, listing
from truerate.importing.facts.lightgbm_levels import pair_levels
from truerate.importing.options import ImportOptions
from truerate.importing.saved.model import (
    Saved,
)
from truerate.model.formats.trees import TreeModel
from truerate.settings import Level


def feature_names(saved: Saved, options: ImportOptions) -> tuple[str, ...]:
    """Return the names of all the columns that the model was fitted on, in order."""
    trees, own = saved.trees, saved.own_names
    count = len(saved.stored_names) or getattr(saved.estimator, "n_features_in_", None)
    names = tuple(map(str, options.features or saved.meta.get("features") or own))
    if not names:
        raise ModelError(
            "The model was trained on a bare array, so nothing says which column is which. "
            f"Name its {count} features in order: --features a,b,c"
        )
    if len(names) > MAX_FEATURES:
        raise ModelError(f"The model has {len(names):,} features; the limit is {MAX_FEATURES:,}.")
    if len(set(names)) != (count or len(names)) or len(set(names)) != len(names):
        raise ModelError(f"The model has {count} features. Give that many different names.")
    for fold in (str, str.lower):
        spelled, stored = ([fold(name.replace(" ", "_")) for name in each] for each in (names, own))
        if sorted(spelled) == sorted(stored):  # a list of the same names says nothing of the order
            return tuple(names[spelled.index(name)] for name in stored)
    if moved := [name for i, name in enumerate(spelled) if name in stored and stored[i] != name]:
        raise ModelError(
            f"{moved[0]} has another place in the model. Its order is {listing(own, 30)}."
        )
    return names if trees or not own else own


def tree_features(
    trees: TreeModel, names: tuple[str, ...], options: ImportOptions
) -> tuple[Feature, ...]:
    if strangers := options.levels.keys() - set(names):
        raise ModelError(f"Levels are given for {listing(strangers)}, which the model lacks.")
    stored = trees.levels or pair_levels(trees, names, options)
    levels = {i: options.levels.get(name, stored.get(i)) for i, name in enumerate(names)}
    if sum(i in stored or name in options.levels for i, name in enumerate(names)) < trees.n_coded:
        unknown = [names[i] for i in sorted(trees.categorical) if not levels[i]]
        raise ModelError(
            f"The model's library turned {trees.n_coded} features into codes, and its file does "
            f"not say how (look at {listing(unknown) or 'ordered categories'}). Give --levels, a "
            'JSON file such as {"colour": ["blue", "red"]} with each one\'s categories in their '
            "training order, or null for a column that holds the codes themselves."
        )
    return tuple(
        Feature(name, "category", tuple(map(as_level, known)))
        if (known := levels[i]) or (known is not None and i in trees.categorical)
        else Feature(name, "codes" if i in trees.categorical else "number")
        for i, name in enumerate(names)
    )


def booster_levels(
    trees: TreeModel, raw_names: Sequence[str | None], options: ImportOptions
) -> dict[int, tuple[Level, ...]]:
    """Return, by feature, the levels of the pandas categories of a booster inside another model.

    `raw_names` has None for a feature that a step made, which has no levels for the user to give.
    """
    names = [raw or f"(made) {own}" for raw, own in zip(raw_names, trees.names, strict=True)]
    given = {name: options.levels[name] for name in names if name in options.levels}
    made = {name: None for name, raw in zip(names, raw_names, strict=True) if not raw}
    stored = trees.levels or pair_levels(trees, names, replace(options, levels=made | given))
    known = replace(trees, levels=stored, level_lists=())
    features = tree_features(known, tuple(names), replace(options, levels=given))
    return {i: feature.levels for i, feature in enumerate(features) if feature.kind == "category"}


def find_classes(saved: Saved, options: ImportOptions) -> Classes:
    """Return the classes in the model's own order."""
    own, trees = list(saved.classes), saved.trees
    count = max(trees.n_outputs, 2) if trees else len(own)
    classes = tuple(
        map(as_level, options.classes or saved.meta.get("classes") or own or range(count))
    )
    if len(classes) != count:
        raise ModelError(f"The model has {count} classes. Give that many, in the model's order.")
    if own and own != list(classes) and set(map(as_level, own)) == set(classes):
        raise ModelError(f"The model's own order of these classes is {listing(own)}.")
    return Classes.checked(classes)
