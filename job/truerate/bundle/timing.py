"""When events came in the rows that a bundle was made from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """Early estimates go by this until enough scored dates have matured."""

    n_rows: int
    first_events: tuple[int, ...]  # rows whose first event came 1, 2, ... `horizon_days` days on
    n_distinct: int  # of those events: where an id has many rows, one event counts for several
