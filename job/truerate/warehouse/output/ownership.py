"""truerate writes only to tables that it created, in an output that is this project's."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from truerate.errors import SettingsError, listing
from truerate.warehouse.output.output import Output
from truerate.warehouse.output.tables import IN_ALL_SCORES, OWNER, SCHEMAS, SCORE_TABLES


class OtherProject(SettingsError):
    """The output is someone else's, or seems to be, so nothing may be written there."""


def require_own_tables(output: Output, tables: Iterable[str]) -> None:
    """Refuse if any of these tables is someone else's, or the output is another named project's.

    A table is known by its columns, so those of any release are recognised.
    """
    found = {table: output.columns(table) for table in (*tables, OWNER)}
    foreign = [
        table
        for table, columns in found.items()
        if columns is not None and not _has_our_columns(table, columns)
    ]
    if not foreign and found.get("scores") and not found.get("runs"):
        foreign = ["scores"]  # a night records its run before it publishes
    if foreign:
        raise OtherProject(
            f"The output {output.location.shown} has a table named {listing(foreign)} that "
            "truerate did not create, or not as this kind of output. Nothing was changed. Give "
            "truerate a folder, a file or a PostgreSQL schema of its own."
        )
    owner, name = project_name(output), output.session.settings.name
    if owner and owner != name:
        raise OtherProject(
            f"The output {output.location.shown} belongs to the project {owner}, and this "
            f"{f'is {name}' if name else 'has no name'}. Nothing was changed. Give each project "
            f'its own output or, if they are one project, set name = "{owner}".'
        )


def _has_our_columns(table: str, columns: Mapping[str, str]) -> bool:
    if table in SCORE_TABLES:
        return columns.keys() >= {"score_date", *IN_ALL_SCORES.names}
    ours = ["score_date", *SCHEMAS[table].names]
    return list(columns)[: len(ours)] == ours  # a user may have added more


def project_name(output: Output) -> str | None:
    """Return the name of the first named project that wrote here."""
    claims = output.rows(OWNER) if output.columns(OWNER) else []
    return min(claims, key=lambda claim: claim["claimed_at"])["name"] if claims else None


def claim(output: Output) -> None:
    """Mark the output with the project's name, if that has one and the output has none yet."""
    name, now = output.session.settings.name, datetime.now(UTC)
    if name and not project_name(output):
        output.append(OWNER, now.date(), [{"name": name, "claimed_at": now}])
        output.look_again(OWNER)  # another project may have claimed it at the same moment
        require_own_tables(output, ())
