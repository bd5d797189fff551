"""Run a packaged query on some dates of the output."""

from collections.abc import Collection, Sequence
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
        return self.answers([query], tables=tables, class_name=class_name)[0]

    def answers(
        self, queries: Sequence[str], *, tables: Collection[str], class_name: str = ""
    ) -> list[list[Row]]:
        """Run several queries on one reading of the tables."""
        session = self.output.session
        values = {"start": str(self.first), "end": str(self.last), "class": class_name}

        def read() -> list[list[Row]]:
            for table in tables:
                select = self.output.read_or_empty(table, self.first, self.last)
                session.define(table, select, stored=len(queries) > 1)
            return [session.rows(with_values(packaged(query), values)) for query in queries]

        return session.retrying(read, f"read {' and '.join(tables)}")
