"""Compare one date's scores with its labels. The arithmetic is in `statistics.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truerate.bundle.details import Details
from truerate.calibration.links import Padded
from truerate.monitoring import statistics
from truerate.monitoring.cells import read_cells, steps_for
from truerate.monitoring.figures import Figures, overall_rows, with_column
from truerate.monitoring.labels import Published
from truerate.project import Project
from truerate.settings import Settings
from truerate.warehouse.output.tables import SCHEMAS
from truerate.warehouse.queries.event_days import MANY_EXPECTED
from truerate.warehouse.session import Session
from truerate.warehouse.sql import quote

NEED_LABELS = ("actual_rate", "gap", "gap_low", "gap_high", "brier", "log_loss", "ece", "auc", "ks")


@dataclass(frozen=True)
class Comparison:
    figures: Figures
    reliability: pa.Table  # empty unless the date is labelled
    deciles: pa.Table  # likewise


def compare(project: Project, published: Published, joined: str, *, mature: bool) -> Comparison:
    """Return the figures of a query from `join_labels`. They have no statuses yet."""
    session, settings, details = project.session, project.settings, published.details
    rows, reliability, deciles = _aggregate(session, published, joined, mature=mature)
    if mature and feed_is_dead(overall_rows(rows), details, settings):
        rows = with_column(rows, "n_labelled", [0] * len(rows))
        rows = with_column(rows, "predicted_mean_labelled", [None] * len(rows))
    rows = _blank_where_unlabelled(rows, min_coverage=settings.min_coverage)
    rows = rows.drop_columns("n_compared")
    is_labelled = overall_rows(rows)["gap"][0].is_valid
    rows = _with_frozen_means(session, rows, details, joined, is_labelled=is_labelled)
    is_in_sample = any(first <= published.day <= last for first, last in details.fitted_on)
    return Comparison(
        Figures(rows, is_mature=mature, is_in_sample=is_in_sample),
        reliability if is_labelled else reliability.slice(0, 0),
        deciles if is_labelled else deciles.slice(0, 0),
    )


def _aggregate(
    session: Session, published: Published, joined: str, *, mature: bool
) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Return rows of `monitoring`, `reliability` and `deciles`, from a pass a class and segment.

    The first have one more column, `n_compared`: the rows that should get labels.
    """
    details = published.details
    classes, segments = details.classes, details.segments or (None,)
    narrowed = _narrowed(joined, details)
    if mature and len(classes.outputs) * len(segments) > 1:  # to join only once
        session.define("truerate_joined", narrowed, stored=True)
        narrowed = "from truerate_joined"
    steps = steps_for(details.n_rows) if mature else 0
    figures, bins, deciles, n_compared = [], [], [], []
    for output, name in enumerate(classes.output_names):
        stamp = {
            "class": name,
            "model_version": details.model_version,
            "model_id": details.model_id,
            "run_id": published.run_id,
        }
        for index, segment in enumerate(segments):
            outcomes = f"""
                select
                    segment_{index} as segment_value,
                    probability_{output} as probability,
                    raw_{output} as raw_probability,
                    label = {classes.outputs[output]} as happened,
                    matched,
                    is_compared
                from ({narrowed})
            """
            groups = read_cells(session, outcomes, steps=steps, by_segment=bool(segment))
            overall = next(groups)
            if index == 0:  # every segment's pass gives the same overall cells
                bins.append(_as_rows_of("reliability", statistics.reliability(overall), stamp))
                by_decile = statistics.deciles(statistics.Ties.of(overall))
                deciles.append(_as_rows_of("deciles", by_decile, stamp))
                groups = chain([overall], groups)
            for cells in groups:
                found = statistics.figures(cells)
                of_segment = {"segment": None if cells is overall else segment}
                rows = _as_rows_of("monitoring", found, stamp | of_segment)
                figures.append(with_column(rows, "segment_value", cells.segment_values))
                n_compared.append(found["n_compared"])
    rows = _stacked(figures).append_column("n_compared", [np.concatenate(n_compared)])
    return rows, _stacked(bins), _stacked(deciles)


def _narrowed(joined: str, details: Details) -> str:
    """Return a query of just the columns that the passes read, under numbered names."""
    probabilities = details.classes.columns("probability")
    segments = [quote(name) for name in details.segments] or ["null"]
    needed = [
        *(f"{quote(name)} as probability_{i}" for i, name in enumerate(probabilities)),
        *(f"{raw} as raw_{i}" for i, raw in enumerate(_raw_probabilities(details))),
        *(f"{segment}::varchar as segment_{i}" for i, segment in enumerate(segments)),
    ]
    return f"select {', '.join(needed)}, label, matched, is_compared from ({joined})"


def _raw_probabilities(details: Details) -> list[str]:
    """Return SQL for each output's probability before calibration. exp(700) is still finite."""
    margins = [quote(name) for name in details.classes.columns("margin")]
    link = details.link
    if len(margins) == 1 or link == "logistic":
        shares = [f"1 / (1 + exp(least(-{margin}, 700)))" for margin in margins]
    else:
        weights = [f"exp(least({margin}, 700))" for margin in margins]
        shares = [f"{weight} / ({' + '.join(weights)})" for weight in weights]
    if not isinstance(link, Padded):
        return shares
    padded_total = 1 + len(details.classes) * link.padding
    return [f"greatest({share} * {padded_total} - {link.padding}, 0)" for share in shares]


def _as_rows_of(
    table: str, found: statistics.Columns, constants: Mapping[str, str | None]
) -> pa.Table:
    """Return an output table's columns: those found, the constants, and NULL for the rest."""
    schema, n_rows = SCHEMAS[table], len(next(iter(found.values())))
    columns = [
        pa.array(found[field.name], mask=np.isnan(found[field.name]))
        if field.name in found
        else pa.repeat(pa.scalar(constants.get(field.name), field.type), n_rows)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _stacked(pieces: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pieces).combine_chunks()


def feed_is_dead(overall: pa.Table, details: Details, settings: Settings) -> bool:
    """Tell whether the labels named no row, where the model expected them to name many."""
    if overall["n_matched"][0].as_py():
        return False
    if settings.events:
        absent = 0  # the negative class
    elif settings.unlabelled is not None:
        absent = details.classes.require(settings.unlabelled, setting="unlabelled")
    else:
        return False
    means = overall["predicted_mean"].to_pylist()
    by_class = [1 - means[0], *means] if details.classes.is_binary else means
    return bool((1 - by_class[absent]) * overall["n_compared"][0].as_py() >= MANY_EXPECTED)


def _blank_where_unlabelled(rows: pa.Table, *, min_coverage: float) -> pa.Table:
    """Leave no actual rate, nor anything made from one, where too few rows have labels."""
    n_needed = np.maximum(min_coverage * rows["n_compared"].to_numpy(), 1)
    is_labelled = pa.array(rows["n_labelled"].to_numpy() >= n_needed)
    for name in NEED_LABELS:
        rows = with_column(rows, name, pc.if_else(is_labelled, rows[name], None))
    return rows


def _with_frozen_means(
    session: Session, rows: pa.Table, details: Details, joined: str, *, is_labelled: bool
) -> pa.Table:
    """Say what the calibrator from before any recalibration would have predicted, overall."""
    overall = overall_rows(rows)
    means = overall["predicted_mean_labelled" if is_labelled else "predicted_mean"].to_numpy()
    if details.frozen:
        margins = quote(*details.classes.columns("margin"))
        batches = session.stream(
            f"select {margins} from ({joined}) where label is not null or {not is_labelled}"
        )
        chunks = (np.stack([column.to_numpy() for column in batch.columns]) for batch in batches)
        sums = np.sum([details.frozen(chunk, details.link).sum(axis=1) for chunk in chunks], axis=0)
        means = sums / overall["n_labelled" if is_labelled else "n_scored"][0].as_py()
    is_overall = rows["segment"].is_null().to_numpy()
    column = np.zeros(len(rows))
    column[is_overall] = means
    return with_column(rows, "frozen_mean", pa.array(column, mask=~is_overall))
