"""Find repeated ids among any number of rows, in a fixed amount of memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.warehouse.session import Row, Session
from truerate.warehouse.sql import quote

AT_ONCE = 2**23  # hashes, which take 64 MB
MOST_SUSPECTS = 1_000

Hashes = NDArray[np.uint64]


def repeated_ids(session: Session, select: str, ids: Sequence[str], n_rows: int) -> list[Row]:
    """Return a few ids that `select` gives more than once.

    Sorting hashes is several times quicker than grouping the ids. Only ids whose hashes repeat
    are then compared themselves.
    """
    hashed = f"hash({quote(*ids)})"
    session.set("preserve_insertion_order", False)
    runs = _sorted_runs(session.stream(f"select {hashed} from ({select})"), min(n_rows, AT_ONCE))
    if n_rows > AT_ONCE:
        runs = _by_range(runs, 8 * n_rows // AT_ONCE, session.scratch / "hashes")
    suspects: list[int] = []
    for hashes in runs:
        suspects += np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:MOST_SUSPECTS].tolist()
    if not suspects:
        return []
    return session.rows(
        f"select {quote(*ids)} from ({select}) where {hashed} in (select "
        "unnest($suspects::ubigint[]))"
        " group by all having count(*) > 1 order by all limit 5",
        suspects=suspects[:MOST_SUSPECTS],
    )


def _sorted_runs(batches: pa.RecordBatchReader, size: int) -> Iterator[Hashes]:
    """Yield sorted runs of `size` hashes, each in the memory of the last."""
    run, filled = np.empty(size, np.uint64), 0
    for batch in batches:
        hashes = batch.column(0).to_numpy()
        while len(hashes):
            if filled == size:
                run.sort()
                yield run
                filled = 0
            taken, hashes = np.split(hashes, [size - filled])
            run[filled : filled + len(taken)], filled = taken, filled + len(taken)
    run[:filled].sort()
    yield run[:filled]


def _by_range(runs: Iterator[Hashes], n_ranges: int, spill: Path) -> Iterator[Hashes]:
    """Yield the hashes of sorted runs again, sorted, one range of values at a time."""
    cuts, places, written = np.arange(n_ranges, dtype=np.uint64) * (2**64 // n_ranges), [], 0
    with spill.open("w+b") as file:
        spill.unlink()
        for run in runs:
            places.append(written + np.append(np.searchsorted(run, cuts), len(run)))
            written += file.write(run.data) // run.itemsize
        for starts, ends in zip(np.array(places).T[:-1], np.array(places).T[1:], strict=True):
            hashes, filled = np.empty((ends - starts).sum(), np.uint64), 0
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
                file.seek(start * hashes.itemsize)
                file.readinto(hashes[filled : filled + end - start].data)
                filled += end - start
            hashes.sort()
            yield hashes
