"""The output tables. Every one also has `score_date`, and the scores follow the bundle."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import pyarrow as pa

OWNER = "truerate_owner"
UNDATED = date(1970, 1, 1)  # the `score_date` of rows that are about the job, and no date

_TEXT, _COUNT, _NUMBER, _DATE = pa.string(), pa.int64(), pa.float64(), pa.date32()
_TIME, _FLAG = pa.timestamp("us", "UTC"), pa.bool_()


def _schema(*groups: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema((name, type_) for names, type_ in groups for name in names.split())


_EVENTS = _schema(
    ("alert_id model_id class segment segment_value event direction", _TEXT),
    ("window_start", _DATE),
    ("window_days", _COUNT),
    ("predicted_mean actual_rate", _NUMBER),
    ("message", _TEXT),
    ("as_of", _DATE),
    ("sequence", _COUNT),
    ("notify", _FLAG),
)
_RUNS = _schema(
    ("run_id command", _TEXT),
    ("started_at finished_at", _TIME),
    ("n_rows", _COUNT),
    ("model_version scored_by query_hash outcome error warnings", _TEXT),
)

SCHEMAS = {
    "monitoring": _schema(
        ("model_version class segment segment_value", _TEXT),
        ("n_scored n_labelled", _COUNT),
        ("predicted_mean predicted_mean_labelled raw_mean actual_rate", _NUMBER),
        ("gap gap_low gap_high brier log_loss ece auc ks", _NUMBER),
        ("status", _TEXT),
        ("frozen_mean predicted_variance", _NUMBER),
        ("n_matched", _COUNT),
        ("model_id run_id", _TEXT),
    ),
    "reliability": _schema(
        ("model_version class", _TEXT),
        ("bin_low bin_high", _NUMBER),
        ("count", _COUNT),
        ("share", _NUMBER),
        ("positives", _COUNT),
        ("predicted_mean raw_mean actual_rate gap", _NUMBER),
        ("run_id", _TEXT),
    ),
    "deciles": _schema(
        ("model_version class", _TEXT),
        ("decile n_labelled", _COUNT),
        ("predicted_mean predicted_variance actual_rate", _NUMBER),
        ("model_id run_id", _TEXT),
    ),
    "estimates": _schema(
        ("as_of", _DATE),
        ("age_days", _COUNT),
        ("predicted_mean rate_so_far expected_so_far estimate estimate_low estimate_high", _NUMBER),
        ("n_rows", _COUNT),
        ("model_version run_id", _TEXT),
    ),
    "run_off": _schema(
        ("age_days n_events", _COUNT),
        ("rate_so_far expected_so_far", _NUMBER),
        ("n_rows", _COUNT),
        ("predicted_mean", _NUMBER),
        ("as_of", _DATE),
        ("tag", _COUNT),
        ("model_id run_id", _TEXT),
    ),
    "feature_drift": _schema(
        ("model_version feature", _TEXT),
        ("null_share unseen_share psi", _NUMBER),
        ("run_id", _TEXT),
    ),
    "feature_histograms": _schema(
        ("run_id model_id feature", _TEXT),
        ("n_rows", _COUNT),
        ("edges counts reference_counts", _TEXT),  # as JSON, since not every destination has lists
        ("mean reference_mean", _NUMBER),
        ("effects effect_unit", _TEXT),
    ),
    "alerts": _EVENTS,
    "ranking_alerts": _EVENTS,
    "runs": _RUNS,
    # The rest are truerate's own bookkeeping.
    "open_dates": _schema(("run_id labels_hash", _TEXT)),  # the dates that `monitor` must visit
    "run_details": _schema(("run_id details", _TEXT)),  # what it needs to know of a night, as JSON
    "outlooks": _schema(("model_id direction warning feed_fault notes", _TEXT)),  # by night
    "notifications": _schema(("alert_id", _TEXT), ("sent_at", _TIME)),
    "latest_attempts": _schema(("command", _TEXT), ("attempt", _TEXT)),  # at `UNDATED`; as JSON
    "notices": _schema(("key kind message", _TEXT), ("is_sent", _FLAG)),  # at `UNDATED`
    OWNER: _schema(("name", _TEXT), ("claimed_at", _TIME)),  # the project's name, if it has one
}
SCORE_TABLES = ("scores", "shadow_scores")
# What a query can count on in either, even before it has rows.
IN_ALL_SCORES = _schema(("predicted_class model_version run_id", _TEXT))
TABLES = (*SCORE_TABLES, *SCHEMAS)


def as_table(table: str, rows: pa.Table | Iterable[Mapping[str, Any]]) -> pa.Table:
    """Return rows with exactly a table's columns and types, less `score_date`."""
    schema = SCHEMAS[table]
    if isinstance(rows, pa.Table):
        return rows if rows.schema == schema else rows.select(schema.names).cast(schema)
    return pa.Table.from_pylist(list(rows), schema)
