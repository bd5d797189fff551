"""A scikit-learn model as plain data, proved against the original object."""

from dataclasses import replace
from hashlib import sha256

import numpy as np
import pyarrow as pa

from truerate.arrays import Floats, Ints
from truerate.bundle.bundle import PROBE_TOLERANCE, Bundle
from truerate.calibration.calibrators import Calibrator, Uncalibrated
from truerate.calibration.links import Link, Padded
from truerate.columns.categories import UNSEEN
from truerate.columns.features import Contract
from truerate.importing import probes
from truerate.importing.columns import feature_names
from truerate.importing.folding.fold import Folding, fold
from truerate.importing.folding.raw_columns import as_original_frame
from truerate.importing.folding.steps import NotFoldable
from truerate.importing.kinds.converted import Converted, ProbeColumns
from truerate.importing.options import ImportOptions
from truerate.importing.padding import observed_padding, padded
from truerate.importing.saved.model import Saved
from truerate.model.folded import Folded, Linear, folded_model, write_folded
from truerate.model.interface import ModelInfo
from truerate.model.libraries.calibrated_members import load_pickle
from truerate.model.libraries.calls import predict_proba
from truerate.model.linear import mean_terms

_ORDINARY_ROWS = 600


def convert_folded(saved: Saved, options: ImportOptions) -> Converted:
    """Raises `NotFoldable`, also if the result differs from the original on any row."""
    original = load_pickle(saved.content)
    folding = fold(original, feature_names(saved, options), options)
    features = tuple(folding.features.values())
    contract = Contract(features, range(len(features)))

    def ask(matrix: Floats) -> tuple[Ints, Floats]:
        frame = as_original_frame(
            folding.columns, dict(zip(folding.features, matrix.T, strict=True))
        )
        return probes.answered_rows(
            lambda rows: predict_proba(original, frame.iloc[rows]), len(frame)
        )

    matrix = _probe_matrix(folding)
    try:
        rows, expected = ask(matrix)
    except probes.NoAnswer as error:
        raise NotFoldable(f"it answers no made-up rows ({error})") from error
    folded, calibrator = _with_calibrator_apart(folding.folded, saved)
    content, link = write_folded(folded), _link(folded, expected, saved, options)
    info = ModelInfo(
        "folded",
        "model.npz",
        sha256(content).hexdigest(),
        probes.library_version("sklearn"),
        link,
        scale=1.0 if isinstance(link, Padded) else folded.members[0].scale,
    )
    model = folded_model(info, folded, len(features))

    def prove(table: pa.Table, expected: Floats, where: str) -> Floats:
        margins, _ = model.margins(contract.read(table))
        if not (error := np.abs(calibrator(margins, link) - expected).max()) <= PROBE_TOLERANCE:
            raise NotFoldable(f"its folded form differs from it by {error:.1g} on {where}")
        return margins

    columns = _as_columns(folding, matrix[rows])
    margins = prove(pa.table(columns), expected, "made-up rows")
    if (data := options.sample(len(folding.columns))) is not None:
        given = contract.read(data).columns
        try:
            answered, on_data = ask(np.column_stack(list(given.values())))
        except probes.NoAnswer as error:
            raise NotFoldable(f"it answers no rows of --data ({error})") from error
        prove(data.take(answered), on_data, "--data")
        if isinstance(folded.sums, Linear):
            info = replace(info, mean_terms=tuple(mean_terms(folded.sums.terms, given)))
    kept = probes.few_of(len(rows))
    columns = {name: tuple(values[row] for row in kept) for name, values in columns.items()}
    return Converted(
        info, content, features, columns, margins[:, kept], expected[:, kept], calibrator
    )


def describe_folding(bundle: Bundle, *, has_data: bool) -> str:
    scale = {
        "margin": "log-odds",
        "probability": "the model's own probability",
        "mean_margin": "log-odds, averaged over its folds before their calibrators",
    }[bundle.model.explainer().sums_to]
    return (
        f"It is stored as plain data on {len(bundle.features)} raw columns, and gives the "
        f"original's probabilities on made-up rows{' and on --data' if has_data else ''}. "
        f"Its reasons are in {scale}."
    )


def _with_calibrator_apart(folded: Folded, saved: Saved) -> tuple[Folded, Calibrator]:
    """Make a single model's calibrator the bundle's, where a new one can replace it."""
    if len(folded.members) > 1 or saved.calibrator is not None:
        return folded, Uncalibrated()
    (member,) = folded.members
    return replace(folded, members=(replace(member, calibrator=Uncalibrated()),)), member.calibrator


def _link(folded: Folded, answers: Floats, saved: Saved, options: ImportOptions) -> Link:
    first, *others = folded.members
    if others or first.calibrator != Uncalibrated():
        return padded(observed_padding(answers), saved, options)
    return (
        padded(first.link.padding, saved, options) if isinstance(first.link, Padded) else first.link
    )


def _probe_matrix(folding: Folding) -> Floats:
    """Return rows by features: ordinary rows, then rows with NULLs and with unseen categories."""
    features = list(folding.features.values())
    choices = [_choices(folding, source, index) for index, source in enumerate(folding.features)]
    odd: list[list[float | None]] = [
        [np.nan if feature.takes_null else None for feature in features],
        [UNSEEN if feature.keeps_unseen else None for feature in features],
    ]
    return np.array(probes.made_up_columns(choices, odd, _ORDINARY_ROWS), np.float64).T


def _choices(folding: Folding, source: int, index: int) -> Floats:
    """Return a category's codes, or numbers on the cuts, one step above, and around the mean."""
    feature, sums = folding.features[source], folding.folded.sums
    if feature.kind == "category":
        return np.arange(float(len(feature.levels))) if feature.levels else np.array([np.nan])
    around_centre = (folding.columns[source].centre or 1.0) * np.linspace(0.5, 1.5, 21)
    if isinstance(sums, Linear):
        cuts = folding.breaks.get(source, np.empty(0))
    else:
        cuts = sums.cuts[sums.cuts_by_feature.get(index, [])]
    cuts = cuts[np.abs(cuts) < 1e30]
    return np.concatenate([cuts, np.nextafter(cuts, np.inf), around_centre])


def _as_columns(folding: Folding, matrix: Floats) -> ProbeColumns:
    """Return the rows as a query would give them: named, with levels for codes."""
    columns = {}
    for (source, feature), x in zip(folding.features.items(), matrix.T.tolist(), strict=True):
        # Booleans become numbers, to share a column with an unseen value.
        known = (int(level) if isinstance(level, bool) else level for level in feature.levels)
        levels = *known, folding.columns[source].unseen
        is_coded = feature.kind == "category"
        columns[feature.name] = tuple(
            None if np.isnan(value) else levels[int(value)] if is_coded else value for value in x
        )
    return columns
