"""Run a packaged query on some dates of the output."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row
from truerate.warehouse.sql import packaged, with_values


@dataclass(frozen=True)
class Reader:
    """The output from `first` to `last`. Queries get those as `$start` and `$end`."""

    output: Output
    first: date
    last: date

    def rows(self, query: str, *, tables: Collection[str], class_name: str = "") -> list[Row]:
        session = self.output.session
        values = {"start": str(self.first), "end": str(self.last), "class": class_name}

        def read() -> list[Row]:
            for table in tables:
                session.define(table, self.output.read_or_empty(table, self.first, self.last))
            return session.rows(with_values(packaged(query), values))

        return session.retrying(read, f"read {' and '.join(tables)}")
