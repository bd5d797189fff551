"""Probe rows, made from a model's thresholds and levels, and its library's answers for them."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.columns.features import Feature
from truerate.engine.forest import Forest
from truerate.errors import ModelError
from truerate.model.libraries.calls import booster_scorer
from truerate.settings import Level

N_PROBES = 32
LIBRARY_SECONDS = 120
_IDLE_SECONDS = 300  # that its process waits for another import, as joblib's own workers do
_ODD_GROUPS, _ODD_ROWS = 100, 4
_MOST_ERRORS = 64


def probe_matrix(features: Sequence[Feature], forest: Forest | None) -> Floats:
    """Return rows by features, with categories as codes. Only trees are asked about NaN."""
    rng, columns = np.random.default_rng(0), []
    for index, feature in enumerate(features):
        cuts = forest.cuts[forest.cuts_by_feature.get(index, [])] if forest else np.empty(0)
        near = cuts[np.abs(cuts) < 1e30].astype(np.float32)
        if feature.levels:
            choices = np.arange(len(feature.levels), dtype=float)
        elif feature.kind == "codes":
            choices = np.pad(np.ceil(np.abs(near)), (0, 1))
        elif len(near):
            choices = np.concatenate([np.nextafter(near, near + step) for step in (-1e30, 0, 1e30)])
        else:
            choices = np.arange(1.0, 10.0)
        column = rng.choice(choices, N_PROBES).astype(np.float64)
        columns.append(np.where(rng.random(N_PROBES) < (0.1 if forest else 0), np.nan, column))
    return np.stack(columns, axis=1)


def as_columns(features: Sequence[Feature], matrix: Floats) -> dict[str, tuple[Level | None, ...]]:
    """Return the rows as a query would give them: named, with levels for codes."""
    return {
        feature.name: tuple(
            None if np.isnan(x) else feature.levels[int(x)] if feature.levels else x for x in column
        )
        for feature, column in zip(features, matrix.T.tolist(), strict=True)
    }


def made_up_columns(
    choices: Sequence[Any], odd_values: Sequence[Sequence[Any]], n_ordinary: int
) -> list[list[Any]]:
    """Return a column for each list of choices: ordinary rows, and then rows with odd values.

    Each of `odd_values` has one value for each column, or None. Only a few columns hold theirs in
    any row, and such rows stand together, since a model may have no answer for some.
    """
    rng, n_groups = np.random.default_rng(0), min(len(choices), _ODD_GROUPS)
    n_rows, columns = n_ordinary + len(odd_values) * n_groups * _ODD_ROWS, []
    for index, own in enumerate(choices):
        column = np.array(own, object)[rng.integers(len(own), size=n_rows)]
        for kind, values in enumerate(odd_values):
            if values[index] is not None:
                start = n_ordinary + (kind * n_groups + index % n_groups) * _ODD_ROWS
                column[start : start + _ODD_ROWS] = values[index]
        columns.append(column.tolist())
    return columns


class NoAnswer(Exception):
    """A model raised for every row. The cause is its first error."""


def answered_rows(ask: Callable[[slice], Floats], n_rows: int) -> tuple[Ints, Floats]:
    """Return the rows that a model answers, and its answers. A run that it raises on is halved."""
    waiting, answers, errors = deque([(0, n_rows)]), {}, list[Exception]()
    while waiting:
        start, end = waiting.popleft()
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                answers[start, end] = ask(slice(start, end))
        except Exception as error:  # the model's own code, which can raise anything
            errors.append(error)
            if end - start > 1 and len(errors) < _MOST_ERRORS:
                waiting += (start, (start + end) // 2), ((start + end) // 2, end)
    if not answers:
        raise NoAnswer(f"{type(errors[0]).__name__}: {str(errors[0])[:200]}") from errors[0]
    rows = np.concatenate([np.arange(*span) for span in sorted(answers)])
    probability = np.hstack([answers[span] for span in sorted(answers)])
    if not (is_finite := np.isfinite(probability).all(axis=0)).any():
        raise NoAnswer("its probabilities are not finite")
    return rows[is_finite], probability[:, is_finite]


def few_of(n_rows: int) -> Ints:
    """Choose the rows that a bundle keeps, from among the ordinary and the odd."""
    return np.unique(np.linspace(0, n_rows - 1, N_PROBES).astype(np.int64))


def library_scores(library: str, content: bytes, missing: float | None, matrix: Floats) -> Floats:
    return booster_scorer(library, content, missing)(matrix)


def library_scores_apart(library: str, *arguments: Any) -> Floats:
    """Ask the library in another process, because a damaged file can crash or hang it."""
    from joblib.externals.loky import get_reusable_executor

    executor = get_reusable_executor(max_workers=1, timeout=_IDLE_SECONDS)
    try:
        scores: Floats = executor.submit(library_scores, library, *arguments).result(
            LIBRARY_SECONDS
        )
    except Exception as error:  # the library's own error, its death, or the time limit
        executor.shutdown(kill_workers=True)
        raise ModelError(
            f"{library} itself cannot score this model ({type(error).__name__}: "
            f"{str(error)[:160].strip()}). Save it again, and check that the copy is complete."
        ) from error
    return scores


def library_version(name: str) -> str:
    for package in ({"sklearn": "scikit-learn"}.get(name, name), f"{name}-cpu"):
        try:
            return f"{name} {version(package)}"
        except PackageNotFoundError:
            continue
    return name
