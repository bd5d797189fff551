"""Stream a date's rows, or a partition of them, through a bundle into an unpublished file."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa

from truerate.bundle.bundle import Bundle
from truerate.columns.keys import kept_columns, key_columns
from truerate.errors import DataError
from truerate.explaining.reasons import reason_columns
from truerate.progress import track
from truerate.project import Project
from truerate.scoring.rewrites import Rerun
from truerate.scoring.sampling import ANY_KEY, Sample, sampling_keys
from truerate.scoring.score_files import ScoreFile, stamped
from truerate.scoring.shadows import Shadow, ShadowPart
from truerate.scoring.tally import Tally
from truerate.settings import Settings
from truerate.threads import after, each_in_order, map_in_order
from truerate.warehouse.destinations.destination import (
    Destination,
    StagedFile,
)
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.sql import literal

# PostgreSQL's NUMERIC can arrive as either. A column keeps its first, while its values allow.
_NUMERIC_TYPES = {"DOUBLE", "DECIMAL(38,0)"}
_FLAG_TYPE = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER")
# What every destination can hold. A kept column of another type is copied as text.
_PORTABLE_TYPE = re.compile(
    rf"{_FLAG_TYPE.pattern}|HUGEINT|FLOAT|DOUBLE|DECIMAL\(.*\)|VARCHAR|BLOB|UUID|DATE"
    "|TIMESTAMP( WITH TIME ZONE)?"
)


@dataclass(frozen=True)
class Job:
    """One attempt to score one date."""

    settings: Settings
    query: Query
    day: date
    as_of: date
    run_id: str
    rerun: Rerun = field(default_factory=Rerun)
    stored_types: Mapping[str, str] = field(default_factory=dict)  # of the columns of `scores`
    partition: str | None = None  # a query that stands in for the only source, on a Dask worker


@dataclass(frozen=True)
class Part:
    """The scores of a date, or of one partition, with what was counted on the way."""

    file: StagedFile
    schema: pa.Schema
    tally: Tally
    is_dated: bool  # the features depend on the date, so a missed one can be scored later
    shadows: Mapping[str, ShadowPart] = field(default_factory=dict)  # by version


@dataclass(frozen=True)
class Chunk:
    scores: pa.RecordBatch
    tally: Tally
    shadows: list[tuple[pa.RecordBatch, Tally] | None]


class ChunkScorer:
    """Turns chunks of a query's rows into chunks of `scores`. `select` reads just what it needs."""

    def __init__(
        self,
        job: Job,
        bundle: Bundle,
        rows: Rows,
        destination: Destination,
        shadows: Sequence[Shadow] = (),
    ) -> None:
        self._shadows, self._kept = shadows, kept_columns(job.settings)
        self._job, self._bundle, self._destination = job, bundle, destination
        self._ids, self._segments = key_columns(job.settings)
        problems, found = [], {}
        monitored = job.settings.monitored
        for name in (*self._ids, *self._segments, *filter(None, [monitored]), *self._kept):
            try:
                found[name] = rows.require(name)
            except DataError as error:
                problems.append(f"{error} Select it, or correct the setting that names it.")
        if monitored in found and not _FLAG_TYPE.fullmatch(type_ := found[monitored][1]):
            problems.append(
                f"{monitored} is {type_}, and monitored needs true or false. Compute that in the "
                "features query, such as: campaign = 'control' as is_control"
            )
        try:
            positions = bundle.contract.check(rows.names)
        except DataError as error:
            problems.append(f"{rows.name}: {error}")
        if problems:
            raise DataError("\n".join(problems))
        self._keys = {name: type_ for name, (_, type_) in found.items()}
        self._features = [bundle.features[index].name for index in bundle.contract.used]
        selected = [positions[index] for index in bundle.contract.used]
        for shadow in shadows:
            shadow.locate(rows.names, selected)
        self.is_wide = len(selected) > 30
        # By position, because DuckDB takes names that differ only in letter case for one.
        places = {name: f"#{rows.names.index(column) + 1}" for name, (column, _) in found.items()}
        keys = (self._key(name, place) for name, place in places.items())
        id_hash = f"hash({', '.join(places[name] for name in self._ids)})"
        features = (f"#{position + 1}" for position in selected)
        self.select = f"select {', '.join([*keys, id_hash, *features])} from ({rows.select})"
        self.sample_bound = ANY_KEY  # whoever adds up the chunks' tallies may lower it

    def _key(self, name: str, column: str) -> str:
        type_, stored = self._keys[name], self._job.stored_types.get(name)
        if {type_, stored} == _NUMERIC_TYPES:
            problem = (
                f"This would change the type of a column of scores: {name} from {stored} to "
                f"{type_}. Cast it to its earlier type in the features query, or write to a new "
                "output."
            )
            as_stored = f"try_cast({column} as {stored})"
            is_same = f"{as_stored}::{type_} is not distinct from {column}"
            return f"case when {is_same} then {as_stored} else error({literal(problem)}) end"
        if type_ == "UUID" and self._destination.column_type(pa.uuid()) == pa.uuid():
            return f"{column}::blob"
        if name in self._kept and not _PORTABLE_TYPE.fullmatch(type_):
            is_time = type_ in ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")
            return f"{column}::timestamp" if is_time else f"{column}::varchar"
        is_simple = not type_.startswith(("ENUM", "STRUCT", "MAP", '"NULL"')) and type_[-1] != "]"
        return column if is_simple else f"{column}::varchar"

    def score(self, batch: pa.RecordBatch) -> Chunk:
        bundle, n_keys = self._bundle, len(self._keys)
        features = batch.select(range(n_keys + 1, batch.num_columns))
        own = features.select(range(len(self._features))).rename_columns(self._features)
        prediction = bundle.predict(own)
        keys = {name: self._stored(name, batch.column(i)) for i, name in enumerate(self._keys)}
        columns = keys | bundle.as_columns(prediction)
        if n_reasons := self._job.settings.reasons:
            columns |= reason_columns(
                bundle, prediction, n_reasons, self._job.settings.reason_texts
            )
        ids, segments = (
            {name: keys[name] for name in each} for each in (self._ids, self._segments)
        )
        id_hashes = batch.column(n_keys).to_numpy()
        order = sampling_keys(id_hashes, self._job.day)
        sample = Sample.of(prediction.inputs, order, self.sample_bound)
        tally = Tally.of(bundle, prediction, ids, segments, id_hashes=id_hashes, sample=sample)
        return Chunk(
            stamped(columns, version=bundle.version, run_id=self._job.run_id),
            tally,
            [shadow.score(features, keys, prediction) for shadow in self._shadows],
        )

    def _stored(self, name: str, column: pa.Array) -> pa.Array:
        if self._keys[name] == "UUID" and column.type != pa.string():
            return pa.ExtensionArray.from_storage(pa.uuid(), column.cast(pa.binary(16)))
        if name in self._segments and column.type == pa.string():
            return column.dictionary_encode()
        kept_as = self._destination.column_type(column.type)
        return column if kept_as == column.type else column.cast(kept_as)


def stage(project: Project, job: Job, bundles: Sequence[Bundle], folder: Path) -> Part | None:
    """Score with the first bundle, and with the others in shadow. Return None for no rows.

    Reading, scoring and writing overlap, each on its own threads.
    """
    bundle, *challengers = bundles
    session, destination = project.session, project.output.destination
    with session.scope(f"score {job.query.name}"), track(f"Scoring {job.day}") as advance:
        rows = job.query.open_date(session, job.day, job.as_of, instead=job.partition)
        file = session.enter(closing(ScoreFile(folder / f"{bundle.version}.part")))
        shadows = [
            session.enter(
                closing(Shadow(each, bundle, job.run_id, folder / f"{each.version}.part"))
            )
            for each in challengers
        ]
        scorer, tally = ChunkScorer(job, bundle, rows, destination, shadows), Tally()
        if job.query.is_plain:  # a user's own SQL may rely on the order, as row_number() does
            session.set("preserve_insertion_order", False)
            if scorer.is_wide:  # each of DuckDB's threads holds a page of each column
                session.set("threads", max(session.threads // 2, 1))
        chunk_rows = min(each.chunk_rows(job.settings.chunk_rows) for each in bundles)
        batches = rows.session.stream(scorer.select, chunk_rows)
        if session.threads > 1:
            batches = after(bundle.check_probes, batches)  # which compiles the engine's kernel
        bundle.check_probes()

        def counted(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
            for chunk in chunks:
                tally.add(chunk.tally)
                scorer.sample_bound = tally.sample.bound
                advance(chunk.scores.num_rows)
                yield chunk

        def write(chunk: Chunk) -> None:
            file.write(chunk.scores)
            for shadow, scored in zip(shadows, chunk.shadows, strict=True):
                shadow.write(scored)

        with closing(map_in_order(scorer.score, batches, threads=session.threads)) as chunks:
            each_in_order(write, counted(chunks), in_background=session.threads > 1)
        if not (finished := file.finish()):
            return None
        is_dated = job.query.uses_date(session) or bool(rows.find("score_date"))
        by_version = {shadow.bundle.version: shadow.finish() for shadow in shadows}
        return Part(*finished, tally, is_dated, by_version)
