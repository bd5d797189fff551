"""Look into the output and the model: SQL and explanations."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from truerate.api.context import Config, Day, as_date, settings_of
from truerate.api.query_values import scope_of
from truerate.api.tables import as_rows
from truerate.bundle.store import Store
from truerate.errors import DataError, SettingsError, listing
from truerate.explaining.importance import Importance, importances
from truerate.explaining.scored_rows import RowExplanation, explain_scored_row, sample_features
from truerate.project import open_project
from truerate.secrets import read_text
from truerate.settings import Settings
from truerate.warehouse import sql
from truerate.warehouse.output.tables import TABLES
from truerate.warehouse.queries.paths import from_folder
from truerate.warehouse.queries.syntax import tables_named

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)


def ready_queries() -> list[str]:
    return sorted(path.stem for path in (sql.PACKAGED / "queries").glob("*.sql"))


def query(text: str | Path, /, config: Config = None, **parameters: object) -> pl.DataFrame:
    """Run SQL, a .sql file or a ready query over the output tables. `parameters` fill `$names`."""
    return run_query(str(text), settings_of(config), parameters)


def run_query(text: str, settings: Settings, parameters: Mapping[str, object]) -> pl.DataFrame:
    import polars as pl

    ready = text if text in ready_queries() else None
    if ready:
        text = sql.packaged(f"queries/{text}")
    elif text.endswith(".sql"):
        text = read_text(Path(text))
    elif text.isidentifier():
        raise SettingsError(f"{text} is not SQL or one of {listing(ready_queries())}.")
    with open_project(settings) as project:
        session, output = project.session, project.output
        given = {k.lower(): str(v) for k, v in parameters.items() if v is not None}
        wanted = sql.parameters(text)
        scope = scope_of(output, wanted, given, ready=ready)
        if absent := wanted - scope.values.keys():
            if ready and "date" in wanted and not output.last_date("scores"):
                raise DataError(f"{ready} needs scores, and there are none. Run `truerate run`.")
            raise SettingsError(f"The query needs a value: --param {min(absent)}=VALUE")
        session.secrets.add_literals(sql.strings(text))
        filled_in = sql.with_values(text, scope.values)

        def answer() -> pa.Table:
            for table in tables_named(session, filled_in) & set(TABLES):
                session.define(table, output.read_or_empty(table, scope.first, scope.last))
            return session.table(";".join(from_folder(session, sql.statements(filled_in))))

        return pl.DataFrame(session.retrying(answer, "run the query"))


def explain(
    config: Config = None, *, data: Any = None, date: Day = None, model: str | None = None
) -> list[Importance]:
    """Return importances. SHAP is taken over a sample of `data`, or else of a date's features."""
    settings = settings_of(config)
    bundle = Store(settings).load(model)
    rows: str | pa.Table | None = None if data is None else as_rows(data, settings)
    with open_project(settings) as project:
        day = (
            as_date(date, settings.today())
            if date or rows is not None
            else project.output.last_date("scores")
        )
        try:
            sample = sample_features(project.session, bundle, rows, day or settings.today())
        except (DataError, SettingsError) as error:
            if date or rows is not None:
                raise
            log.warning("SHAP values need rows, such as from --data. %s", error)
            sample = None
    return importances(bundle, sample)


def explain_row(
    id: object | Sequence[object], config: Config = None, *, date: Day = None
) -> RowExplanation:
    """Say why a row got its class, under the version that scored it."""
    settings = settings_of(config)
    values = [str(value) for value in (id if isinstance(id, list | tuple) else [id])]
    with open_project(settings) as project:
        day = as_date(
            date, (None if date else project.output.last_date("scores")) or settings.today()
        )
        return explain_scored_row(project, values, day)
