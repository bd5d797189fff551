"""Parquet or CSV at a path, under a folder or matching a glob, on disk or on S3."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from truerate.errors import DataError, NoRows
from truerate.warehouse.location import Location, is_on_s3
from truerate.warehouse.session import Session
from truerate.warehouse.sources.listing import Listing
from truerate.warehouse.sources.partitioned import Partitions, partitions_of
from truerate.warehouse.sql import parquet_files
from truerate.warehouse.stores.folders import open_folder

PARQUET, CSV, NEITHER = "Parquet", "CSV", "neither"

_BY_SUFFIX = {
    PARQUET: re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE),
    CSV: re.compile(r"\.(csv|tsv|txt)(\.gz|\.zst)?$", re.IGNORECASE),
    NEITHER: re.compile(r"\.(xlsx?|jsonl?|orc|avro)(\.gz|\.zst)?$", re.IGNORECASE),
}
_BY_MAGIC = {b"PAR1": PARQUET, b"ORC": NEITHER, b"Obj\x01": NEITHER, b"PK\x03\x04": NEITHER}
_DATE_FOLDER = re.compile(r"/score_date=(\d{4}-\d\d-\d\d)/")


@dataclass(frozen=True)
class Files:
    paths: list[str]
    format: str


@dataclass(frozen=True)
class FileSource:
    session: Session
    location: Location
    is_one_date: bool = False  # whether folders of other `score_date`s can be left unopened
    _listings: dict[str, Listing | None] = field(default_factory=dict)  # by address

    @property
    def uses_date(self) -> bool:
        return "$score_date" in self.location.address

    def select(self, dates: Mapping[str, date]) -> str:
        files, kept = self.files(dates), self.session.kept
        if files.format == PARQUET:
            return f"from {parquet_files(files.paths)}"
        if (key := (self.session.is_isolated, *files.paths)) not in kept:
            from truerate.warehouse.sources.csv import read_csv

            kept[key] = read_csv(self.session, files.paths)
        return str(kept[key])

    def files(self, dates: Mapping[str, date]) -> Files:
        address, shown = self._on(dates)
        listing, day = self._listing(address, shown), dates.get("score_date")
        if listing and self._has_date_folders(listing):
            paths = listing.files_in([f"score_date={day}"])
        elif not (paths := listing.files if listing else [address]):
            raise (NoRows if self.uses_date else DataError)(
                f"There is no file at {shown}, other than empty, hidden or uncommitted ones. "
                "Check the path, and that the job that writes there has finished."
            )
        elif self.is_one_date and all(map(_DATE_FOLDER.search, paths)):
            paths = [path for path in paths if f"/score_date={day}/" in path]
        if not paths:
            raise NoRows(f"{shown} has no folder for {day}. Check that the data has arrived.")
        return Files(paths, self._format(paths, shown))

    def partitions(self, dates: Mapping[str, date]) -> Partitions | None:
        """Return its partitions if it is a lake of Parquet, of which a query may need only some.

        A command lists them once, however many dates it reads.
        """
        address, shown = self._on(dates)
        if (key := ("partitions", address, self.is_one_date)) not in self.session.kept:
            self.session.kept[key] = self._partitions(address, shown)
        known: Partitions | None = self.session.kept[key]
        return known

    def _partitions(self, address: str, shown: str) -> Partitions | None:
        if not (listing := self._listing(address, shown)) or self._has_date_folders(listing):
            return None
        found = partitions_of(listing)
        return found if found and self._format(found.examples, shown) == PARQUET else None

    def _has_date_folders(self, listing: Listing) -> bool:
        """Tell whether one folder holds all that is wanted."""
        folders = listing.top_folders if self.is_one_date else []
        return bool(folders) and all(_DATE_FOLDER.fullmatch(f"/{name}/") for name in folders)

    def _on(self, dates: Mapping[str, date]) -> tuple[str, str]:
        """Return the address with these dates in it: as it is, and as messages show it."""
        address, shown = self.location.address.rstrip("/"), self.location.shown
        for name, day in dates.items():
            address, shown = (text.replace(f"${name}", str(day)) for text in (address, shown))
        return address, shown

    def _listing(self, address: str, shown: str) -> Listing | None:
        """Return None for a single file. A source is opened anew for each query, and lists once."""
        if address not in self._listings:
            self._listings[address] = self._new_listing(address, shown)
        return self._listings[address]

    def _new_listing(self, address: str, shown: str) -> Listing | None:
        patience, on_s3 = self.session.patience, is_on_s3(address)
        if on_s3:
            self.session.allow_s3()
        # A name on disk, the project folder's above all, may hold signs that a glob treats apart.
        own = str(self.session.settings.folder)
        start = len(own) if address.startswith(own) else 0
        is_glob = glob.has_magic(address[start:]) and (on_s3 or not Path(address).exists())
        if is_glob:
            wildcard = start + len(re.split(r"[*?\[]", address[start:])[0])
            root = address[:wildcard].rpartition("/")[0]
            pattern = address[len(root) + 1 :]
        else:
            parent, _, name = address.rpartition("/")
            if not parent.endswith(":/") and open_folder(parent or "/", patience).size(name):
                return None
            root, pattern = address, "*"
        return Listing(root, pattern, patience, shown)

    def _format(self, paths: list[str], shown: str) -> str:
        """Tell by the suffixes. Hive's parts have none, so the first of those is looked into."""
        examples = {_by_suffix(path): path for path in reversed(paths)}
        if unnamed := examples.pop(None, None):
            parent, _, name = unnamed.rpartition("/")
            start = open_folder(parent, self.session.patience).read(name, 4) or b""
            known = (format_ for magic, format_ in _BY_MAGIC.items() if start.startswith(magic))
            examples[next(known, CSV)] = unnamed
        if len(examples) > 1:
            one, other, *_ = (path.rpartition("/")[2] for path in examples.values())
            raise DataError(
                f"{shown} has files of different formats, such as {one} and {other}. Give a glob "
                "for those to read, such as folder/**/*.parquet."
            )
        if NEITHER in examples:
            raise DataError(f"{shown} is neither Parquet nor CSV. Save it as one of those.")
        return CSV if CSV in examples else PARQUET


def _by_suffix(path: str) -> str | None:
    return next((name for name, suffix in _BY_SUFFIX.items() if suffix.search(path)), None)
