"""A table or a query on a server, downloaded to a temporary file."""

import re
from collections.abc import Mapping
from contextlib import closing
from datetime import date
from pathlib import Path

from truerate.columns.names import is_among
from truerate.errors import SettingsError
from truerate.secrets import expand, read_text
from truerate.settings import SourceSettings
from truerate.warehouse.session import Session
from truerate.warehouse.sql import (
    own_parquet,
    parameters,
    quote,
    statements,
    strings,
    with_values,
)
from truerate.warehouse.stores.postgres_types import Download
from truerate.warehouse.stores.servers import Server, Transaction


class ServerSource:
    def __init__(self, session: Session, name: str, settings: SourceSettings) -> None:
        self._session, self._settings = session, settings
        text = settings.query or f"select * from {_table_name(settings.table or name, settings)}"
        if text.endswith(".sql"):
            text = read_text(session.settings.folder / text)
        session.secrets.add_literals(strings(text))
        if len(found := statements(text)) != 1:
            raise SettingsError(f"The query of the source {name} must be one select statement.")
        self._text = found[0]
        self.uses_date = "score_date" in parameters(self._text)

    def select(self, dates: Mapping[str, date]) -> str:
        session = self._session
        if parameters(self._text) & dates.keys():
            return self._download(with_values(self._text, dates), session.new_file())
        key = self._settings.uri, self._text
        if key not in session.kept:  # every date reads the same rows
            path = session.scratch / f"{session.new_name()}.parquet"
            session.kept[key] = self._download(self._text, path)
        return str(session.kept[key])

    def _download(self, select: str, path: Path) -> str:
        def fetch(transaction: Transaction) -> Download | None:
            if transaction.is_postgres:
                return Download.of(transaction, select, path)
            transaction.download(select, path)
            return None

        server = Server(
            expand(self._settings.uri),
            timeout_seconds=self._session.patience.timeout_seconds,
            driver=self._driver(),
            options={name: expand(value) for name, value in self._settings.options.items()},
        )
        with closing(server):
            converted = server.transaction(fetch)
        if not converted:
            return f"from {own_parquet(path)}"
        ids = self._session.settings.id
        return converted.select(self._session, is_id=lambda name: is_among(name, ids))

    def _driver(self) -> str | None:
        """A driver is a name or a path, which starts at the project's folder like any other."""
        driver = self._settings.driver
        return str(self._session.settings.folder / driver) if driver and "/" in driver else driver


def _table_name(table: str, settings: SourceSettings) -> str:
    """Return a name for the server's SQL.

    In quotes, Snowflake takes a name to be in lower case and BigQuery takes it for a string. So
    another driver gets a plain name as it stands, and also one that the user has quoted.
    """
    if settings.driver and re.fullmatch(r"""([\w$.-]|"[^"]+"|`[^`]+`)+""", table):
        return table
    return ".".join(map(quote, table.split(".")))
