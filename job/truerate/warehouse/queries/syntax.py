"""What DuckDB's parser makes of a query."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, words


def is_select(session: Session, statement: str) -> bool:
    """DuckDB expands a pivot into several statements, and calls that MULTI."""
    kind = session.db.extract_statements(statement)[0].type
    return kind in (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)


def tables_named(session: Session, text: str) -> set[str]:
    """Return the tables that a query reads, in lower case; at worst, every word in it."""
    if (key := ("tables", text)) not in session.kept:
        nodes = syntax_nodes(session, text)
        session.kept[key] = {node["table_name"].lower() for node in nodes if "table_name" in node}
    return set(session.kept[key]) or words(text)


def syntax_nodes(session: Session, text: str) -> Iterator[dict[str, Any]]:
    """Yield the parts of a parsed select statement, and nothing for any other SQL."""
    parsed = session.db.execute(f"select json_serialize_sql({literal(text)})").fetchall()[0][0]
    nodes: list[dict[str, Any]] = []
    json.loads(parsed, object_hook=nodes.append)
    return iter(nodes)
