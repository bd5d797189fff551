"""A place that a setting names, parsed once."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from truerate.errors import SettingsError
from truerate.secrets import HIDDEN, expand, passwords_in

DUCKDB_SUFFIXES = (".duckdb", ".ddb", ".db")

_S3, _DELTA, _POSTGRES = "s3://", "delta://", ("postgresql://", "postgres://")
# What a mistyped connection string looks like. Taken for a path, it would put a password on disk.
_CONNECTION = re.compile(
    r"""^[a-z][\w+.-]+:(/|\S*@|\w+:)     # a scheme with a slip in it, or user:password@host
    | ^(postgres(ql)?|s3|delta)(:|//)
    | ^\w+\s*=[^/]*[\s;]\w[\w ]*=        # host=db dbname=crm
    | (^|[\s;?&])(password|pwd)\s*=
    | ^[^/]*:[^/]*@ | ://""",
    re.IGNORECASE | re.VERBOSE,
)


class Kind(Enum):
    FILES = auto()  # a file, a folder or a glob
    DELTA = auto()
    DUCKDB = auto()
    POSTGRES = auto()


@dataclass(frozen=True)
class Location:
    kind: Kind
    address: str = field(repr=False)  # a URI or an absolute path, with its variables filled in
    shown: str  # for messages: as it was written, without any password

    @staticmethod
    def parse(written: str, *, folder: Path, setting: str) -> Location:
        """Parse a setting's value. A relative path starts at `folder`.

        >>> Location.parse("delta://lake", folder=Path("/job"), setting="output")
        Location(kind=<Kind.DELTA: 2>, shown='delta://lake')
        """
        text, shown = expand(written), written
        for password in passwords_in(written):
            shown = shown.replace(password, HIDDEN)
        if text.startswith(_POSTGRES):
            return Location(Kind.POSTGRES, text, shown)
        path, is_delta = text.removeprefix(_DELTA), text.startswith(_DELTA)
        is_on_s3 = bool(re.match(rf"{_S3}[\w.-]+(/|$)", path))
        if not is_on_s3 and _CONNECTION.search(path):
            raise SettingsError(
                f"{setting} is neither a path nor an address that truerate knows. Write "
                "postgresql://user@host/database, s3://bucket/prefix, "
                "delta://path, or a path. Begin an unusual path with ./"
            )
        address = path if is_on_s3 else str(folder / Path(path).expanduser())
        if is_delta:
            return Location(Kind.DELTA, address.rstrip("/"), shown)
        return Location(
            Kind.DUCKDB if path.endswith(DUCKDB_SUFFIXES) else Kind.FILES, address, shown
        )


def is_on_s3(address: str) -> bool:
    return address.startswith(_S3)
