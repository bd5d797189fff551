"""Look inside scikit-learn's wrappers, and inside whatever else holds an estimator."""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

THRESHOLD_CLASSIFIERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def library_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def is_a(thing: object, *names: str) -> bool:
    """Like `isinstance`, by name, so that a library is imported only if the model needs it."""
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def layers(thing: Any) -> list[Any]:
    """Return an estimator, and each one inside it whose probabilities it passes on unchanged."""
    if is_a(thing, "FrozenEstimator"):
        inner = thing.estimator
    elif is_a(thing, *THRESHOLD_CLASSIFIERS):
        inner = getattr(thing, "estimator_", thing.estimator)
    elif is_a(thing, "Pipeline"):
        inner = thing.steps[-1][1]
    else:
        inner = getattr(thing, "best_estimator_", None)
    return [thing] if inner is None else [thing, *layers(inner)]


def unwrapped(thing: Any) -> Any:
    """Look through wrappers that change neither the features nor the probabilities."""
    *wrappers, innermost = layers(thing)
    return next(filter(_changes_something, wrappers), innermost)


def _changes_something(wrapper: Any) -> bool:
    if is_a(wrapper, "Pipeline"):
        if any(step not in (None, "passthrough") for _, step in predicting_steps(wrapper)[:-1]):
            return True
    elif not is_a(wrapper, "FrozenEstimator", *THRESHOLD_CLASSIFIERS):
        return False  # a search, from whichever library
    return library_of(wrapper) not in ("sklearn", "imblearn")  # a subclass can do anything


def predicting_steps(pipeline: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's steps, less the samplers that imbalanced-learn runs only in training."""
    skips = library_of(pipeline) == "imblearn"
    return [each for each in pipeline.steps if not (skips and hasattr(each[1], "fit_resample"))]


def own_classes(thing: Any) -> list[Any]:
    """Return an estimator's classes. Today's XGBoost hides those that an old one stored."""
    stored = getattr(layers(thing)[-1], "__dict__", {}).get("classes_")
    return list(getattr(thing, "classes_", ()) if stored is None else stored)


def parts(thing: Any, depth: int = 0) -> Iterator[Any]:
    """Yield an estimator and those inside it: steps, transformers, members of an ensemble."""
    if depth > 12:
        return
    if isinstance(thing, list | tuple):
        inside = list(thing[:100])
    elif library_of(thing) in ("sklearn", "imblearn", "lightgbm", "xgboost", "catboost"):
        yield thing
        inside = list(getattr(thing, "__dict__", {}).values())
    else:
        return
    for part in inside:
        yield from parts(part, depth + 1)


def find_all(thing: Any, *names: str) -> list[Any]:
    """Return the instances of these classes anywhere in an object, a user's own classes too."""
    found, waiting, seen = [], [thing], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType | FunctionType):
            continue
        if isinstance(part, dict):
            waiting.extend(part.values())
        elif isinstance(part, list | tuple):
            waiting.extend(part)
        elif hasattr(part, "__dict__"):
            waiting.extend(vars(part).values())
            if is_a(part, *names):
                found.append(part)
        else:
            continue
        seen.add(id(part))
    return found
