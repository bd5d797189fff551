"""An unpublished file of scores, written a chunk at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from truerate.warehouse.destinations.destination import StagedFile, parquet_writer, plain

SMALLEST_ROW_GROUP = 16_384


def stamped(columns: dict[str, pa.Array], *, version: str, run_id: str) -> pa.RecordBatch:
    """Return the columns with the two that end every row of scores."""
    first = pa.array(np.zeros(len(columns["predicted_class"]), np.int8))
    stamps = {
        name: pa.DictionaryArray.from_arrays(first, pa.array([value]), safe=False)
        for name, value in (("model_version", version), ("run_id", run_id))
    }
    return pa.record_batch(columns | stamps)


class ScoreFile:
    def __init__(self, path: Path) -> None:
        self.path, self._n_rows = path, 0
        self._waiting: list[pa.RecordBatch] = []
        self._writer: pq.ParquetWriter | None = None

    def write(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        if sum(map(len, self._waiting)) >= SMALLEST_ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        batches, self._waiting = self._waiting, []
        if any(map(len, batches)):
            group = pa.Table.from_batches(batches)
            self._writer = self._writer or parquet_writer(self.path, group.schema)
            self._writer.write_table(group)
            self._n_rows += group.num_rows

    def finish(self) -> tuple[StagedFile, pa.Schema] | None:
        """Return the whole file and its columns, or None if it got no rows."""
        self._flush()
        if not (writer := self._writer):
            return None
        self.close()
        file = StagedFile(str(self.path), self._n_rows, self.path.stat().st_size)
        return file, plain(writer.schema)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
