"""An output on S3, in a number of requests that does not grow with its history.

A night reads some hundred small files, nearly all of which the night before read too. So it lists
each table once, and takes the files from one archive that the last night left. The archive is only
a cache: an entry counts if the listing shows the same ETag, and any other file is fetched.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from truerate.threads import map_in_order
from truerate.warehouse.faults import Fault, Patience, Rejected
from truerate.warehouse.stores.archive import Archive
from truerate.warehouse.stores.s3 import S3Folder

log = logging.getLogger(__name__)

ARCHIVE = "_cache/recent.zip"
TRUSTED_SECONDS = 30  # for which a listing stands, if another run is not being looked for
FETCHERS = 8


@dataclass
class _Listing:
    etags: dict[str, dict[str, str]]  # by folder in the table, and by the rest of the path
    made_at: float


class S3Mirror(S3Folder):
    """Paths are `table/folder/file`. What this command writes, it sees at once."""

    def __init__(self, root: str, patience: Patience, scratch: Path) -> None:
        super().__init__(root, patience)
        self._scratch, self._listings = scratch, dict[str, _Listing]()
        self._used: dict[str, Path] = {}  # each entry's local copy

    def names(self, path: str = "") -> list[str]:
        table, _, folder = path.partition("/")
        etags = self._etags(table)
        paths = etags.get(folder, {}) if folder else [each for each in etags if etags[each]]
        return sorted({each.partition("/")[0] for each in paths} - {""})

    def look_again(self, path: str) -> None:
        """See now what other runs have done to a table, or to one of its folders."""
        table, _, folder = path.partition("/")
        if folder and table in self._listings:
            self._listings[table].etags[folder] = {}
            for each, etag in self.versions(f"{path}/").items():
                self._note(each, etag)
        else:
            self._listings.pop(table, None)

    def write(self, path: str, content: bytes) -> None:
        etag = self.write_version(path, content)
        self._note(path, etag)
        self._keep(path, etag, content)

    def put(self, path: str, source: str) -> None:
        super().put(path, source)
        if path.partition("/")[0] in self._listings:
            self.look_again(path.rpartition("/")[0])

    def delete_file(self, path: str) -> None:
        super().delete_file(path)
        self._note(path, None)

    def copies(self, paths: Sequence[str]) -> list[str]:
        """Return local copies of small files. One that another run has just deleted is left out."""
        found = {path: self._copy_of(path, self._etag(path)) for path in paths}
        missing = [path for path, copy in found.items() if not copy]
        fetched = map_in_order(self.read_version, missing, threads=min(len(missing), FETCHERS) or 1)
        for path, version in zip(missing, fetched, strict=True):
            self._note(path, version[0] if version else None)
            found[path] = self._keep(path, *version) if version else None
        return [str(copy) for copy in found.values() if copy]

    def remembered(self, path: str, find: Callable[[], bytes]) -> bytes:
        """Return what `find` says of a large file. It is asked once for each version of that."""
        if not (etag := self._etag(path)):
            return find()
        return (self._copy_of(path, etag) or self._keep(path, etag, find())).read_bytes()

    def save(self) -> None:
        """Leave the archive for the next command. To fail at that costs it only time."""
        content = self._archive.renewed(self._used)
        try:
            super().write(ARCHIVE, content)
        except Fault as error:
            log.info("%s was not saved, so the next night makes more requests. %s", ARCHIVE, error)

    @cached_property
    def _archive(self) -> Archive:
        with suppress(Rejected):  # a reader may be allowed only the tables
            return Archive.of(self.read(ARCHIVE) or b"")
        return Archive()

    def _etags(self, table: str) -> dict[str, dict[str, str]]:
        known = self._listings.get(table)
        if not known or time.monotonic() - known.made_at > TRUSTED_SECONDS:
            versions = self.versions(f"{table}/")
            self._listings[table] = _Listing({}, time.monotonic())
            for path, etag in versions.items():
                self._note(path, etag)
        return self._listings[table].etags

    def _etag(self, path: str) -> str | None:
        table, folder, name = _parts(path)
        return self._etags(table).get(folder, {}).get(name)

    def _note(self, path: str, etag: str | None) -> None:
        """Put a file in its table's listing or, without an ETag, take it out."""
        table, folder, name = _parts(path)
        if listing := self._listings.get(table):
            files = listing.etags.setdefault(folder, {})
            if etag:
                files[name] = etag
            else:
                files.pop(name, None)

    def _copy_of(self, path: str, etag: str | None) -> Path | None:
        if not etag:
            return None
        if copy := self._used.get(key := _key(path, etag)):
            return copy
        entry = self._archive.entries.get(key)
        return self._keep(path, etag, entry.content) if entry else None

    def _keep(self, path: str, etag: str, content: bytes) -> Path:
        """A copy never changes, and its folder has the name that says its date."""
        key = _key(path, etag)
        copy = self._scratch / _parts(path)[1] / f"{key}.parquet"
        if key not in self._used:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        return self._used.setdefault(key, copy)


def _parts(path: str) -> tuple[str, str, str]:
    table, _, rest = path.partition("/")
    folder, _, name = rest.partition("/")
    return table, folder, name


def _key(path: str, etag: str) -> str:
    return sha256(f"{path} {etag.strip('"')}".encode()).hexdigest()[:32]
