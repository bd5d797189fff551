"""SQL as text: quoting, the packaged queries, and dates in users' queries."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from pathlib import Path

PACKAGED = Path(__file__).parent.parent / "sql"

_QUOTED_OR_COMMENT = r"""'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/"""
_PARAMETER = re.compile(rf"{_QUOTED_OR_COMMENT}|\$(\w+)", re.DOTALL)


def quote(*names: str) -> str:
    """Return names as a list of identifiers.

    >>> print(quote('a"b', "c"))
    "a""b", "c"
    """
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(value: str | date) -> str:
    text = "'" + str(value).replace("'", "''") + "'"
    return f"cast({text} as date)" if isinstance(value, date) else text


def literals(values: Iterable[str | date]) -> str:
    return ", ".join(map(literal, values))


def between(first: date | None, last: date | None) -> str:
    """Return a condition on `score_date`. The ends are included, and None is no end."""
    ends = ((">=", first), ("<=", last))
    return " and ".join(f"score_date {sign} {literal(d)}" for sign, d in ends if d) or "true"


@cache
def packaged(name: str) -> str:
    """Return a query from the `sql` folder."""
    return (PACKAGED / f"{name}.sql").read_text("utf-8")


def parameters(text: str) -> set[str]:
    """Return the `$names` that a query uses, outside its strings and comments."""
    return {name.lower() for name in _PARAMETER.findall(text) if name}


def with_values(text: str, values: Mapping[str, str | date]) -> str:
    """Write values into a query as literals. Bound ones would stop a server from streaming.

    >>> with_values("select $day, '$day'", {"day": date(2024, 5, 1)})
    "select cast('2024-05-01' as date), '$day'"
    """

    def value(found: re.Match[str]) -> str:
        name = (found[1] or "").lower()
        return literal(values[name]) if name in values else found[0]

    return _PARAMETER.sub(value, text)


def as_subquery(text: str) -> str:
    """Put a query in brackets, without its closing semicolon."""
    bare = re.sub(rf"({_QUOTED_OR_COMMENT})|;", lambda m: m[1] or "", text, flags=re.DOTALL)
    return f"(\n{bare}\n)"


def words(text: str) -> set[str]:
    """Return the identifiers and keywords of a query, in lower case."""
    found = re.findall(rf'"([^"]*)"|{_QUOTED_OR_COMMENT}|(\w+)', text, re.DOTALL)
    return {(quoted or bare).lower() for quoted, bare in found}
