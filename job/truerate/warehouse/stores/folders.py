"""Files under one root, on disk or on S3. A file appears whole or not at all."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from truerate.errors import SettingsError, import_extra
from truerate.warehouse.faults import Patience
from truerate.warehouse.location import Kind, Location, is_on_s3
from truerate.warehouse.stores.scratch import scratch_folder

STAGING = "_staging"


class Folder(Protocol):
    """Every path is relative to `root`."""

    root: str

    def names(self, path: str = "") -> list[str]:
        """List what is directly inside `path`, in order."""

    def files(self, pattern: str) -> dict[str, int]:
        """Return the size of each file that matches a glob, or is under a folder that does."""

    def size(self, path: str) -> int | None:
        """Return a file's bytes, or None if there is no such file."""

    def read(self, path: str, n_bytes: int | None = None) -> bytes | None:
        """Return a file's content or its start, or None if there is no such file."""

    def write(self, path: str, content: bytes) -> None: ...

    def put(self, path: str, source: str) -> None:
        """Copy a finished file here: a local one or, to S3, one that is on S3 too."""

    def get(self, path: str, target: Path) -> Path:
        """Return a local path to a file: its own, or else `target`."""

    def delete_file(self, path: str) -> None:
        """Delete a file if it exists, and its folder if that is then empty."""

    def delete_folder(self, path: str) -> None: ...


def open_folder(address: str, patience: Patience) -> Folder:
    if not is_on_s3(address):
        return LocalFolder(address)
    s3 = import_extra("truerate.warehouse.stores.s3", extra="s3")
    folder: Folder = s3.S3Folder(address, patience)
    return folder


def folder_address(location: Location, *, setting: str) -> str:
    if location.kind not in (Kind.FILES, Kind.DUCKDB):
        raise SettingsError(f"{setting} holds plain files. Give a folder, or s3://.")
    return location.address


class LocalFolder:
    def __init__(self, root: str, held: ExitStack | None = None) -> None:
        """Given `held`, all writes share one scratch folder, which lasts as long as that does."""
        self.root, self._held = root, held
        self._scratch: Path | None = None

    def names(self, path: str = "") -> list[str]:
        try:
            return sorted(os.listdir(Path(self.root, path)))  # noqa: PTH208 (Paths are slow to make)
        except FileNotFoundError, NotADirectoryError:
            return []

    def files(self, pattern: str) -> dict[str, int]:
        sizes = {}
        waiting = glob.glob(pattern, root_dir=self.root, recursive=True, include_hidden=True)  # noqa: PTH207
        while waiting:
            path = waiting.pop().rstrip("/")
            if (size := self.size(path)) is None:
                waiting += [f"{path}/{name}" for name in self.names(path)]
            else:
                sizes[path] = size
        return sizes

    def size(self, path: str) -> int | None:
        file = Path(self.root, path)
        return file.stat().st_size if file.is_file() else None

    def read(self, path: str, n_bytes: int | None = None) -> bytes | None:
        try:
            with Path(self.root, path).open("rb") as file:
                return file.read(n_bytes)
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, path: str, content: bytes) -> None:
        with self._replacing(path) as unfinished:
            unfinished.write_bytes(content)

    def put(self, path: str, source: str) -> None:
        with self._replacing(path) as unfinished:
            try:
                unfinished.hardlink_to(source)
            except OSError:  # another file system, or one without links
                shutil.copyfile(source, unfinished)

    def get(self, path: str, target: Path) -> Path:
        return Path(self.root, path)

    def delete_file(self, path: str) -> None:
        file = Path(self.root, path)
        file.unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            file.parent.rmdir()

    def delete_folder(self, path: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(self.root, path))

    @contextmanager
    def _replacing(self, path: str) -> Iterator[Path]:
        """Yield a path to fill, which no glob for Parquet matches, and then swap it in."""
        target = Path(self.root, path)
        with ExitStack() as stack:
            scratch = self._scratch or (self._held or stack).enter_context(
                scratch_folder(Path(self.root, STAGING))
            )
            self._scratch = scratch if self._held else None
            unfinished = scratch / f"{uuid4().hex}.part"
            stack.callback(unfinished.unlink, missing_ok=True)
            yield unfinished
            _sync(unfinished)
            target.parent.mkdir(parents=True, exist_ok=True)
            unfinished.replace(target)
        with suppress(FileNotFoundError):  # another run has deleted the file already
            _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
