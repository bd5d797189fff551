"""Find repeated ids among any number of rows, in a fixed amount of memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from truerate.warehouse.session import Row, Session
from truerate.warehouse.sql import quote

AT_ONCE = 2_000_000  # hashes
MOST_SUSPECTS = 1_000

Hashes = NDArray[np.uint64]


def repeated_ids(session: Session, select: str, ids: Sequence[str], n_rows: int) -> list[Row]:
    """Return a few ids that `select` gives more than once.

    Sorting hashes is several times quicker than grouping the ids. Only ids whose hashes repeat
    are then compared themselves.
    """
    hashed = f"hash({quote(*ids)})"
    batches = session.stream(f"select {hashed} from ({select})", AT_ONCE)
    runs = (np.sort(batch.column(0).to_numpy()) for batch in batches)
    suspects: list[int] = []
    for hashes in _by_range(runs, -(-n_rows // AT_ONCE), session.scratch / "hashes"):
        suspects += np.unique(hashes[1:][hashes[1:] == hashes[:-1]])[:MOST_SUSPECTS].tolist()
    if not suspects:
        return []
    return session.rows(
        f"select {quote(*ids)} from ({select}) where {hashed} in (select "
        "unnest($suspects::ubigint[]))"
        " group by all having count(*) > 1 order by all limit 5",
        suspects=suspects[:MOST_SUSPECTS],
    )


def _by_range(runs: Iterator[Hashes], n_ranges: int, spill: Path) -> Iterator[Hashes]:
    """Yield the hashes of sorted runs again, sorted, one range of values at a time."""
    if n_ranges == 1:
        yield np.sort(np.concatenate(list(runs)))
        return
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
