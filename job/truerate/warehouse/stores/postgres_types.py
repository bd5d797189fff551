"""Download a PostgreSQL query so that each column means in DuckDB what it meant there.

The driver copies binary values as they lie: `money` arrives as cents, the date `infinity` wraps
round to one before Christ, and `citext` is bytes. So the query is described first, and the server
sends each such column in a form from which DuckDB can make the value again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, literals, own_parquet, quote
from truerate.warehouse.stores.servers import Transaction

_SENT_WHOLE = {
    "bool",
    "bytea",
    "float4",
    "float8",
    "int2",
    "int4",
    "int8",
    "text",
    "time",
    "varchar",
}
_MOMENTS = ("date", "timestamp", "timestamptz")
_WHOLE_NUMBER = "decimal(38, 0)"


@dataclass(frozen=True)
class Conversion:
    """How one column travels."""

    sent: tuple[str, ...] = ("{0}",)  # PostgreSQL expressions of the column {0}
    restored: str = "{0}"  # a DuckDB expression of those


_AS_TEXT = Conversion(("{0}::text",))  # PostgreSQL's own spelling, which every type has
_UNSIZED_NUMERIC = Conversion(restored="{0}::double")
_CONVERSIONS = {
    **dict.fromkeys(_SENT_WHOLE, Conversion()),
    **{
        kind: Conversion(
            (
                "case when isfinite({0}) then {0} end",
                "case when not isfinite({0}) then {0}::text end",
            ),
            f"coalesce({{0}}, {{1}}::{kind})",
        )
        for kind in _MOMENTS
    },
    "interval": Conversion(
        (
            "(extract(year from {0}) * 12 + extract(month from {0}))::float8",
            "extract(day from {0})::float8",
            "extract(epoch from {0} - date_trunc('day', {0}))::float8",
        ),
        "to_months({0}::integer) + to_days({1}::integer) + to_microseconds(({2} * 1e6)::bigint)",
    ),
    "money": Conversion(("{0}::numeric",), "{0}::double"),
    "oid": Conversion(("{0}::int8",)),
    "uuid": Conversion(restored="{0}::uuid"),
    "citext": Conversion(_AS_TEXT.sent, "{0} collate nocase"),
    "timetz": Conversion(_AS_TEXT.sent, "{0}::timetz"),
    **dict.fromkeys(("bit", "varbit"), Conversion(_AS_TEXT.sent, "nullif({0}, '')::bit")),
    # An array's type is named after its element's, with an underscore first.
    **{f"_{kind}": Conversion() for kind in _SENT_WHOLE},
    **{
        f"_{kind}": Conversion(("{0}::text[]",), f"{{0}}::{kind}[]") for kind in (*_MOMENTS, "uuid")
    },
    **dict.fromkeys(("_numeric", "_money"), Conversion(("{0}::numeric[]::float8[]",))),
}


@dataclass(frozen=True)
class Download:
    """A query's rows in a Parquet file, in the form in which they were sent."""

    path: Path
    columns: list[tuple[str, Conversion]]

    @staticmethod
    def of(transaction: Transaction, select: str, path: Path) -> Download:
        columns = [(f.name, _conversion(transaction, f)) for f in transaction.describe(select)]
        sent = (
            f"{expression.format(f'c{index}')} as c{index}_{part}"
            for index, (_, conversion) in enumerate(columns)
            for part, expression in enumerate(conversion.sent)
        )
        names = ", ".join(f"c{index}" for index in range(len(columns)))  # theirs may be repeated
        transaction.download(f"select {', '.join(sent)} from (\n{select}\n) as rows({names})", path)
        return Download(path, columns)

    def select(self, session: Session, *, is_id: Callable[[str], bool]) -> str:
        """Return a DuckDB query of the rows.

        A NUMERIC of no declared size is a DOUBLE, whatever tonight's values are. The exception is
        whole numbers that must stay exact: ids, and any that a DOUBLE would round.
        """
        rows = own_parquet(self.path)
        columns = []
        for index, (name, conversion) in enumerate(self.columns):
            parts = [f"c{index}_{part}" for part in range(len(conversion.sent))]
            value = conversion.restored.format(*parts)
            if conversion is _UNSIZED_NUMERIC:
                (digits,) = session.rows(
                    rf"select bool_and(regexp_matches({parts[0]}, '^-?\d{{1,38}}$')) as are_whole,"
                    f" max(length({parts[0]})) as most from {rows}"
                )
                if digits["are_whole"] and (is_id(name) or digits["most"] > 15):
                    value = f"{parts[0]}::{_WHOLE_NUMBER}"
            columns.append(f"{value} as {quote(name)}")
        return f"select {', '.join(columns)} from {rows}"


def _conversion(transaction: Transaction, field: pa.Field) -> Conversion:
    kind = _type_name(field)  # of a domain, that of its base type
    if kind in _CONVERSIONS:
        return _CONVERSIONS[kind]
    if kind == "numeric":
        return _numeric(int(field.metadata.get(b"POSTGRESQL:typmod", -1)))
    if pa.types.is_list(field.type):
        return Conversion(("{0}::text[]",))
    if pa.types.is_struct(field.type):
        members = [member.type for member in field.type]
        is_simple = kind != "record" and all(map(_is_sent_whole, members))
        return Conversion() if is_simple else Conversion(("to_json({0})::text",), "{0}::json")
    if pa.types.is_string(field.type) and (labels := _enum_labels(transaction, kind)):
        listed = literals(labels).replace("{", "{{").replace("}", "}}")
        return Conversion(_AS_TEXT.sent, f"{{0}}::enum({listed})")
    return _AS_TEXT


def _type_name(field: pa.Field) -> str:
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def _is_sent_whole(type_: pa.DataType) -> bool:
    """Tell by a member's Arrow type alone, so not for 64-bit integers, which may be money."""
    return type_ in (pa.bool_(), pa.int16(), pa.int32(), pa.float32(), pa.float64(), pa.string())


def _numeric(typmod: int) -> Conversion:
    """The type modifier of NUMERIC(precision, scale) is (precision << 16 | scale) + 4."""
    if typmod < 0:
        return _UNSIZED_NUMERIC
    precision, scale = divmod(typmod - 4, 1 << 16)
    is_whole = scale == 0 and precision <= 38
    return Conversion(restored=f"try_cast({{0}} as {_WHOLE_NUMBER if is_whole else 'double'})")


def _enum_labels(transaction: Transaction, kind: str) -> list[str]:
    """Return an enum's labels in their order. Types of one name in two schemas give none."""
    found = transaction.rows(
        "select array_agg(enumlabel::text order by enumsortorder) from pg_enum"
        f" join pg_type on pg_type.oid = enumtypid where typname = {literal(kind)}"
        " group by enumtypid"
    )
    return list(found[0][0]) if len(found) == 1 else []
