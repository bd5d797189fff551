"""Split a query among workers, where that cannot change what it means."""

import glob
import re
from datetime import date
from itertools import pairwise

from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.syntax import syntax_nodes
from truerate.warehouse.session import Session
from truerate.warehouse.sources.files import PARQUET, Files, FileSource
from truerate.warehouse.sql import literals, parquet_files, quote

_ROW_BY_ROW = {"PROJECTION", "FILTER", "READ_PARQUET"}


def split(session: Session, query: Query, day: date, as_of: date, n_partitions: int) -> list[str]:
    """Return queries that each stand in for a partition of the query's source, or none.

    Only a query that takes one Parquet source row by row is split. DuckDB's own plan decides
    that, so a window, an aggregate, a join or a limit counts even inside a macro.
    """
    sources = list(query.named_sources(session, is_one_date=True).values())
    n_tables = sum(node.get("type") == "BASE_TABLE" for node in syntax_nodes(session, query.text))
    if n_tables != 1 or not sources or not isinstance(sources[0], FileSource):
        return []
    rows, dates = query.open_date(session, day, as_of), {"score_date": day, "as_of": as_of}
    pruned = next(iter(rows.pruned.values()), None)
    files = Files(pruned, PARQUET) if pruned else sources[0].files(dates)
    if files.format != PARQUET:
        return []
    session.db.execute("pragma disable_optimizer; set explain_output = 'optimized_only'")
    try:
        plan = session.db.execute(f"explain (format json) {rows.select}").fetchall()[0][1]
    finally:
        session.db.execute("pragma enable_optimizer; reset explain_output")
    if not set(re.findall(r'"name": "(\w+)', plan)) <= _ROW_BY_ROW:
        return []
    return split_files(session, files.paths, n_partitions)


def split_files(session: Session, files: list[str], n_partitions: int) -> list[str]:
    """Deal out whole files or, if they are few, runs of their row groups."""
    # A partition may lack the file that gives a column its type, so each begins with them all.
    columns = session.columns(f"from {parquet_files(files)}")
    typed = ", ".join(f"null::{type_} as {quote(name)}" for name, type_ in columns)
    begin = f"select {typed} where false union all by name"
    if len(files) >= n_partitions:
        return [
            f"{begin} from {parquet_files(files[i::n_partitions])}" for i in range(n_partitions)
        ]
    partitions = []
    for file in files:
        groups = session.db.execute(
            "select distinct row_group_id, row_group_num_rows"
            f" from parquet_metadata({literals([glob.escape(file)])}) order by 1"
        ).fetchall()
        starts = [0]
        for _, size in groups:
            starts.append(starts[-1] + size)
        n = -(-n_partitions // len(files))
        cuts = sorted({starts[len(groups) * i // n] for i in range(n + 1)})
        partitions += [
            f"{begin} select * exclude (file_row_number)"
            f" from {parquet_files([file], ', file_row_number = true')}"
            f" where file_row_number >= {start} and file_row_number < {end}"
            for start, end in pairwise(cuts)
        ]
    return partitions
