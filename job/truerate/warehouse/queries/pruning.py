"""Find the partitions of a lake that a query can read, without opening their files.

DuckDB skips partitions by itself, but only after it has opened every file to unite their types. So
the query is first planned against an empty table with the lake's columns. The filters that DuckDB
pushes into its scans are then tried on the partitions' values. The query still applies them all,
so to keep too many partitions costs only time.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import duckdb

from truerate.warehouse.queries.syntax import syntax_nodes
from truerate.warehouse.session import Session
from truerate.warehouse.sources.partitioned import Partitions
from truerate.warehouse.sql import parquet_files, quote

PlanNode = dict[str, Any]


def needed_files(
    session: Session, lakes: Mapping[str, Partitions], select: Callable[[], str]
) -> dict[str, list[str]]:
    """Return the files that a query needs of each lake, leaving out a lake if that is not known.

    `select` gives the query, and is called while the lakes' names are defined.
    """
    needed = {}
    # The examples may lack a column that the query names. A real error comes again when it runs.
    with session.scope("plan the query"), suppress(duckdb.ProgrammingError, duckdb.DataError):
        for name, lake in lakes.items():
            nulls = (f"null::{type_} as {quote(c)}" for c, type_ in _types(session, lake).items())
            session.define(name, f"select {', '.join(nulls)} limit 0", stored=True)
        scans = list(_scans(_plan(session, select())))
        for name, lake in lakes.items():
            own = [scan for scan in scans if _is_of(scan, name)]
            conditions = [_condition(session, scan, lake) for scan in own]
            if conditions and all(conditions):
                folders = _matching(session, lake, " or ".join(conditions))
                needed[name] = lake.files(folders)
    return needed


def _plan(session: Session, select: str) -> list[PlanNode]:
    """Without statistics, or DuckDB would see that the table is empty, and plan no scan."""
    session.set("disabled_optimizers", "statistics_propagation")
    plan: list[PlanNode] = json.loads(
        session.db.execute(f"explain (format json) {select}").fetchall()[0][1]
    )
    return plan


def _scans(nodes: list[PlanNode]) -> Iterator[PlanNode]:
    for node in nodes:
        if "Table" in node["extra_info"]:
            yield node["extra_info"]
        yield from _scans(node["children"])


def _is_of(scan: PlanNode, name: str) -> bool:
    return scan["Table"] in (f'"temp".main.{name}', f'"temp".main.{quote(name)}')


def _condition(session: Session, scan: PlanNode, lake: Partitions) -> str:
    """Return those of a scan's filters that are about partition keys. Each is about one column."""

    def is_about_a_key(text: str) -> bool:
        nodes = syntax_nodes(session, f"select {text}")
        columns = {node["column_names"][-1] for node in nodes if "column_names" in node}
        return bool(columns) and columns <= set(lake.keys)

    filters = scan.get("Filters") or []
    # An optional filter repeats one that is applied after the scan, as for `in`.
    texts = [
        f.removeprefix("optional: ") for f in ([filters] if isinstance(filters, str) else filters)
    ]
    return " and ".join(f"({text})" for text in texts if is_about_a_key(text))


def _types(session: Session, lake: Partitions) -> dict[str, str]:
    """Return the examples' columns, the partition keys among them."""
    if (key := ("columns", *lake.examples)) not in session.kept:
        session.kept[key] = session.columns(f"from {parquet_files(lake.examples)}")
    return dict(session.kept[key])


def _matching(session: Session, lake: Partitions, condition: str) -> list[str]:
    """A value that is not of the examples' type fails its cast, and so nothing is left out."""
    types = _types(session, lake)
    typed = ", ".join(f"{quote(key)}::{types[key]} as {quote(key)}" for key in lake.keys)
    # Whether `null` in a name is NULL depends on the column's type, so such a folder is kept.
    condition += "".join(f" or {quote(key)} is null" for key in lake.keys)
    select = f"select {condition} from (select {typed} from {session.register(lake.values)})"
    is_needed = session.db.execute(select).fetchall()
    return [folder for folder, (needed,) in zip(lake.folders, is_needed, strict=True) if needed]
