"""Any other classifier, which stays a pickle. It must answer probe rows, or it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.arrays import Floats, Ints
from truerate.bundle.bundle import PROBE_TOLERANCE
from truerate.calibration.links import all_classes
from truerate.columns.features import Contract, Feature
from truerate.errors import ModelError
from truerate.importing import probes
from truerate.importing.columns import feature_names
from truerate.importing.kinds import pickled_columns
from truerate.importing.kinds.converted import Converted, ProbeColumns
from truerate.importing.kinds.data_forms import values_like
from truerate.importing.options import ImportOptions
from truerate.importing.padding import padded, padding_of
from truerate.importing.saved.model import Saved
from truerate.importing.saved.wrappers import library_of
from truerate.model.interface import ModelInfo
from truerate.model.libraries.calibrated_members import load_pickle
from truerate.model.libraries.calls import predict_proba
from truerate.model.libraries.frames import as_frame

_ORDINARY_ROWS = 200


@dataclass(frozen=True)
class _Pickle:
    estimator: Any
    names: Sequence[str]  # all the columns that it was fitted on

    def ask(self, features: Sequence[Feature], table: pa.Table) -> tuple[Ints, Floats]:
        """Return the rows that it answers, and its answers."""
        contract = Contract(features, range(len(features)))

        def ask(rows: slice) -> Floats:
            inputs = contract.read(table[rows])
            return predict_proba(self.estimator, as_frame(features, inputs, self.names))

        return probes.answered_rows(ask, len(table))


def convert_pickle(saved: Saved, options: ImportOptions, *, because: str) -> Converted:
    model = _Pickle(load_pickle(saved.content), feature_names(saved, options))
    features = _features(model, options)
    table = pa.table(_probe_columns(features, options, with_nulls=True))
    try:
        rows, answers = model.ask(features, table)
        kept = probes.few_of(len(rows))
        table, expected = table.take(rows[kept]), answers[:, kept]
        _require_row_by_row(model, features, table, expected)
    except probes.NoAnswer as error:
        raise _unchecked(saved, options, error) from error
    shares = all_classes(answers)
    if not (shares.min() >= -PROBE_TOLERANCE and np.allclose(shares.sum(axis=0), 1, atol=1e-4)):
        raise ModelError(
            "What the model's predict_proba gives are not probabilities that sum to 1. If it was "
            "pickled under another release, fit it again under the installed one."
        )
    link = padded(padding_of(model.estimator, answers), saved, options)
    info = ModelInfo(
        "pickle",
        "model.pkl",
        sha256(saved.content).hexdigest(),
        probes.library_version(library_of(saved.estimator)),
        link,
        fallback_reason=because,
        frame_columns=tuple(model.names),
    )
    columns = {name: tuple(values) for name, values in table.to_pydict().items()}
    return Converted(info, saved.content, features, columns, link.margins(expected), expected)


def _features(model: _Pickle, options: ImportOptions) -> tuple[Feature, ...]:
    names = pickled_columns.used_names(model.estimator, model.names)
    if options.read_data:
        Contract([Feature(name) for name in names], ()).check(options.read_data().column_names)
    own = pickled_columns.own_category_features(model.estimator, model.names, options)
    plain = {
        name: own.get(name) or pickled_columns.feature_in_data(name, options) for name in names
    }
    encoded = {
        name: feature
        for name, feature in pickled_columns.encoded_features(model.estimator, model.names).items()
        if name in plain and name not in own and pickled_columns.fits_data(feature, options)
    }
    features = list((plain | encoded).values())
    heard = {n: each for n, each in encoded.items() if _is_heard(model, features, each, options)}
    return tuple((plain | heard).values())


def _is_heard(
    model: _Pickle, features: Sequence[Feature], feature: Feature, options: ImportOptions
) -> bool:
    """Tell whether these levels change the answers, which shows that they are the raw column's."""
    columns = _probe_columns(features, options, with_nulls=False)
    own = columns[feature.name]
    try:
        (rows, before), (same_rows, after) = (
            model.ask(features, pa.table(columns | {feature.name: values}))
            for values in (own, own[1:] + own[:1])
        )
    except probes.NoAnswer:
        return bool(options.read_data is None)  # then nothing else is known of the column
    return not (np.array_equal(rows, same_rows) and np.array_equal(before, after))


def _probe_columns(
    features: Sequence[Feature], options: ImportOptions, *, with_nulls: bool
) -> ProbeColumns:
    choices = [
        feature.levels or values_like(options.data_column(feature.name)) or np.arange(1.0, 10.0)
        for feature in features
    ]
    nulls = [[np.nan] * len(features)] * with_nulls
    columns = probes.made_up_columns(choices, nulls, _ORDINARY_ROWS)
    return {
        feature.name: tuple(None if value != value else value for value in values)
        for feature, values in zip(features, columns, strict=True)
    }


def _require_row_by_row(
    model: _Pickle, features: Sequence[Feature], table: pa.Table, expected: Floats
) -> None:
    """Ask some rows again, without the others."""
    rows, answers = model.ask(features, table)
    if len(rows) < len(table) or not np.allclose(answers, expected, atol=PROBE_TOLERANCE, rtol=0):
        raise ModelError(
            "The model's answer for a row changes from call to call, or with the other rows, so a "
            "night's scores would depend on its chunks. Look for a step that computes a mean, a "
            "rank or a random number as it transforms, and have it learn that in fit."
        )


def _unchecked(saved: Saved, options: ImportOptions, error: probes.NoAnswer) -> ModelError:
    if saved.sklearn_version and isinstance(error.__cause__, AttributeError):
        return ModelError(
            f"The model was pickled under scikit-learn {saved.sklearn_version}, and does not run "
            f"under {probes.library_version('sklearn')} ({error.__cause__}). Fit it again under "
            "the installed release."
        )
    remedy = (
        "Check that --data has the types and values that it was trained on."
        if options.read_data
        else "Give --data, to show what its columns hold."
    )
    return ModelError(
        f"The model answers no made-up rows ({error}), so a night could not check it. {remedy}"
    )
