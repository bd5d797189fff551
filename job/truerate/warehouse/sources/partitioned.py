"""A folder whose files lie in `name=value` partitions, seen without listing or opening them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa

from truerate.warehouse.sources.listing import Listing

FEWEST_PARTITIONS = 3  # since the first and the last are always opened
_NULLS = ("", "null", "__hive_default_partition__")  # in any letter case


@dataclass(frozen=True)
class Partitions:
    """Its folders are relative to the root, such as `day=2024-01-31` or `year=2024/month=1`."""

    listing: Listing
    folders: list[str]
    keys: list[str]
    examples: list[str]  # a file of the first partition, and one of the last

    @cached_property
    def values(self) -> pa.Table:
        """A row for each folder, with each key's value as text, or NULL where it may mean that."""
        rows = ([_value(part) for part in folder.split("/")] for folder in self.folders)
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return pa.table(columns, self.keys)

    def files(self, folders: Sequence[str]) -> list[str]:
        """Return these folders' files, and the examples, so that every date has their columns."""
        return sorted({*self.examples, *self.listing.files_in(folders)})


def partitions_of(listing: Listing) -> Partitions | None:
    """Return None unless every file is in a partition, and all have the same keys."""
    folders = listing.top_folders
    if not _keys(folders) or not (first := _first_file(listing, folders)):
        return None
    if "=" in listing.relative(first).partition("/")[2]:  # only a whole listing shows all levels
        folders = sorted({listing.relative(path).rpartition("/")[0] for path in listing.files})
    if len(folders) < FEWEST_PARTITIONS or not (keys := _keys(folders)):
        return None
    return Partitions(listing, folders, keys, [first, _first_file(listing, folders[::-1]) or first])


def _keys(folders: Sequence[str]) -> list[str]:
    """Return the names that all folders share, or none.

    >>> _keys(["y=1/m=2", "y=1/m=3"]), _keys(["y=1", "y=1/m=3"]), _keys(["y=1", "notes"])
    (['y', 'm'], [], [])
    """
    shapes = {tuple(part[: part.find("=") + 1] for part in each.split("/")) for each in folders}
    if len(shapes) != 1 or not all(shape := shapes.pop()):
        return []
    return [name.removesuffix("=") for name in shape]


def _first_file(listing: Listing, folders: Iterable[str]) -> str | None:
    """A partition may be empty, or still being written."""
    return next((path for folder in folders for path in listing.files_in([folder])), None)


def _value(folder: str) -> str | None:
    text = folder.partition("=")[2]
    return None if text.lower() in _NULLS else unquote(text)
