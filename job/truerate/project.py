"""What one command works with. Nothing here is shared between commands, or with the process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from truerate.bundle.store import Store
from truerate.settings import Settings
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Session, open_session


class Project:
    """The settings, a DuckDB session, the output tables and the saved versions."""

    def __init__(self, settings: Settings, session: Session, store: Store | None = None) -> None:
        self.settings, self.session, self._store = settings, session, store

    @cached_property
    def output(self) -> Output:
        return Output(self.session)

    @cached_property
    def store(self) -> Store:
        return self._store or Store(self.settings)


@contextmanager
def open_project(settings: Settings) -> Iterator[Project]:
    with open_session(settings) as session:
        yield Project(settings, session)


@contextmanager
def open_to_score(settings: Settings, version: str) -> Iterator[Project]:
    """The same, while the version that is likely to score loads meanwhile."""
    store = Store(settings)
    with store.loading_ahead(version), open_session(settings) as session:
        yield Project(settings, session, store)
