"""Join one date's published scores to the challenger's and to its labels, in one streamed pass.

The pairs go to a scratch file, with columns `score_date`, `label`, `published_0`, `challenger_0`
and so on by output, and `segment_0` and so on. Classes are in the challenger's order.
"""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from truerate.arrays import Floats, Ints
from truerate.calibration.links import all_classes
from truerate.calibration.metrics import log_loss
from truerate.challenging.dates import Challenger
from truerate.challenging.verdict import N_BUCKETS, LossSums
from truerate.columns.classes import Classes
from truerate.monitoring.comparison import feed_is_dead
from truerate.monitoring.labels import Published, join_labels, read_labels
from truerate.project import Project
from truerate.settings import Settings
from truerate.warehouse.sql import literal, literals, quote

_CHUNK_VALUES = 250_000  # probabilities of each version in memory at once


@dataclass
class Paired:
    """One date's pairs, with what was counted on the way."""

    published: Published
    path: Path
    assigned: Ints  # rows by published class and challenger's class; the last is uncertain
    n_only_published: int = 0
    n_only_challenger: int = 0
    losses: LossSums | None = None  # None unless the date is labelled
    log_loss: float = 0  # summed over the labelled pairs, for the published scores

    @property
    def n_rows(self) -> int:
        return int(self.assigned.sum())


@dataclass
class _Coverage:
    """What monitoring goes by to call a date labelled. It counts every published row."""

    n_compared: int = 0
    n_matched: int = 0
    n_labelled: int = 0
    predicted: list[Floats] = field(default_factory=list)  # each chunk's sums, by output

    def add(self, rows: pa.RecordBatch, probability: Floats) -> None:
        self.n_compared += rows["is_compared"].true_count
        self.n_matched += rows["matched"].true_count
        self.n_labelled += len(rows) - rows["label"].null_count
        self.predicted.append(probability.sum(axis=1))

    def is_enough(self, published: Published, classes: Classes, settings: Settings) -> bool:
        if self.n_labelled < max(settings.min_coverage * self.n_compared, 1):
            return False
        details = published.details
        means = np.sum(self.predicted, axis=0) / details.n_rows
        by_name = dict(zip(classes.output_names, means, strict=True))
        counts = {"n_matched": self.n_matched, "n_compared": self.n_compared}
        overall = [counts | {"predicted_mean": by_name[n]} for n in details.classes.output_names]
        return not feed_is_dead(pa.Table.from_pylist(overall), details, settings)


def pair_date(
    project: Project,
    challenger: Challenger,
    published: Published,
    segments: list[str],
    path: Path,
    *,
    labels_as_of: date | None,
) -> Paired | None:
    """Return None if the challenger has no scores. Without `labels_as_of`, labels are not read."""
    session, manifest, details = project.session, challenger.manifest, published.details
    classes, has_margins = manifest.classes, challenger.shares_model(details)
    shadow = None if has_margins else _shadow_scores(project, challenger.version, published.day)
    if not (has_margins or shadow):
        return None
    labels = read_labels(session, published, labels_as_of) if labels_as_of else None
    scores = join_labels(project, published, labels, mature=bool(labels_as_of))
    select = _pairs_query(scores, shadow, published, classes, segments)

    n_codes, outputs = len(classes) + 1, range(len(classes.outputs))
    paired, coverage = Paired(published, path, np.zeros((n_codes, n_codes), np.int64)), _Coverage()
    described = ["score_date", "label", *(f"segment_{i}" for i in range(len(segments)))]
    described += [f"{side}_{i}" for side in ("published", "challenger") for i in outputs]

    def stacked(rows: pa.RecordBatch, kind: str) -> Floats:
        return np.stack([rows[f"{kind}_{i}"].to_numpy() for i in outputs])

    batches = session.stream(select, _CHUNK_VALUES // len(classes))
    schema = pa.schema([batches.schema.field(name) for name in described])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for batch in batches:
            scored = batch.filter(batch["published_0"].is_valid())
            rows = scored.filter(scored["challenger_0"].is_valid())
            paired.n_only_challenger += len(batch) - len(scored)
            paired.n_only_published += len(scored) - len(rows)
            coverage.add(scored, stacked(scored, "published"))
            if not len(rows):
                continue
            ours, assigned = stacked(rows, "challenger"), rows["challenger_class"].to_numpy()
            if has_margins:
                ours = manifest.calibrator(ours, manifest.model.link)
                assigned = manifest.decision(ours)
            np.add.at(paired.assigned, (rows["published_class"].to_numpy(), assigned), 1)
            _add_losses(paired, rows, stacked(rows, "published"), ours)
            columns = {name: rows[name] for name in described}
            columns |= {f"challenger_{i}": pa.array(ours[i]) for i in outputs}
            writer.write_batch(pa.record_batch(columns, schema=schema))
    if not coverage.is_enough(published, classes, project.settings):
        paired.losses = None
    return paired


def _add_losses(paired: Paired, rows: pa.RecordBatch, theirs: Floats, ours: Floats) -> None:
    known = rows["label"].is_valid().to_numpy(zero_copy_only=False)
    if not known.any():
        return
    labels, buckets = rows["label"].drop_null().to_numpy(), rows["bucket"].to_numpy()[known]
    theirs, ours = theirs[:, known], ours[:, known]
    sums = LossSums.of(all_classes(theirs), all_classes(ours), labels, buckets)
    paired.losses = paired.losses + sums if paired.losses else sums
    paired.log_loss += log_loss(theirs, labels) * len(labels)


def _shadow_scores(project: Project, version: str, day: date) -> str | None:
    if not (stored := project.output.read("shadow_scores", day, day)):
        return None
    select = f"from ({stored}) where model_version = {literal(version)}"
    return select if project.session.rows(f"select 1 {select} limit 1") else None


def _pairs_query(
    scores: str, shadow: str | None, published: Published, classes: Classes, segments: list[str]
) -> str:
    """Without `shadow`, the challenger's columns hold the published margins and class."""
    details = published.details
    side, kind = ("shadow", "probability") if shadow else ("scores", "margin")
    ids = [quote(name) for name in details.ids]
    positions = [classes.names.index(name) for name in details.classes.names]

    def numbered(table: str, names: list[str], alias: str) -> list[str]:
        return [f"{table}.{quote(name)}::double as {alias}_{i}" for i, name in enumerate(names)]

    def position(table: str) -> str:  # uncertain is -1, as from a rule
        found = f"list_position([{literals(classes.names)}], {table}.predicted_class::varchar)"
        return f"coalesce({found}, 0) - 1"

    values = (f"scores.{quote(name)}" if name in details.segments else "null" for name in segments)
    columns = [
        f"{literal(published.day)} as score_date",
        f"{positions}[scores.label + 1] as label",
        "scores.matched",
        "scores.is_compared",
        f"(hash({', '.join(f'scores.{name}' for name in ids)}) % {N_BUCKETS})::bigint as bucket",
        f"{position('scores')} as published_class",
        f"{position(side)} as challenger_class",
        *numbered("scores", classes.columns("probability"), "published"),
        *numbered(side, classes.columns(kind), "challenger"),
        *(f"{value}::varchar as segment_{i}" for i, value in enumerate(values)),
    ]
    select = f"select {', '.join(columns)} from ({scores}) as scores"
    on = " and ".join(f"scores.{name} = shadow.{name}" for name in ids)
    return f"{select} full join ({shadow}) as shadow on {on}" if shadow else select
