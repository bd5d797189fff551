"""Files under one root, on disk or on S3. A file appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from truerate.errors import SettingsError, import_extra
from truerate.warehouse.scratch import scratch_folder

ABANDONED_AFTER = timedelta(days=1)


class Folder(Protocol):
    root: str

    def names(self, path: str = "") -> list[str]:
        """List what is directly inside `path`, in order."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def write(self, path: str, content: bytes) -> None: ...

    def put(self, path: str, source: str) -> None:
        """Copy a finished file here: a local one or, to S3, one that is on S3 too."""

    def get(self, path: str, target: Path) -> Path:
        """Return a local path to a file: its own, or else `target`."""

    def delete(self, path: str) -> None:
        """Delete a file or a folder, if it exists."""

    def clear_abandoned(self, path: str) -> None:
        """Delete what runs that ended long ago left under `path`."""


def open_folder(location: str) -> Folder:
    if location.startswith("s3://"):
        return S3Folder(location)
    if "://" in location:
        scheme = location.partition("://")[0]
        raise SettingsError(f"Files cannot be kept at {scheme}://. Give a folder, or s3://.")
    return LocalFolder(location)


class LocalFolder:
    def __init__(self, root: str) -> None:
        self.root = root

    def names(self, path: str = "") -> list[str]:
        try:
            return sorted(os.listdir(Path(self.root, path)))  # noqa: PTH208 (Paths are slow to make)
        except FileNotFoundError:
            return []

    def read(self, path: str) -> bytes | None:
        try:
            return Path(self.root, path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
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

    def delete(self, path: str) -> None:
        target = Path(self.root, path)
        with suppress(FileNotFoundError):
            shutil.rmtree(target) if target.is_dir() else target.unlink()

    def clear_abandoned(self, path: str) -> None:
        for name in self.names(path):
            with suppress(FileNotFoundError):
                changed = Path(self.root, path, name).stat().st_mtime
                if _is_abandoned(datetime.fromtimestamp(changed, UTC)):
                    self.delete(f"{path}/{name}")

    @contextmanager
    def _replacing(self, path: str) -> Iterator[Path]:
        """Yield a path to fill, which no glob for Parquet matches, and then swap it in."""
        target = Path(self.root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(Path(self.root, "_staging")) as scratch:
            yield scratch / "file.part"
            _sync(scratch / "file.part")
            (scratch / "file.part").replace(target)
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_abandoned(changed: datetime) -> bool:
    return datetime.now(UTC) - changed > ABANDONED_AFTER


class S3Folder:
    """Writes go through boto3, because Arrow's S3 stream publishes a file that failed halfway."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        self._s3 = _client(*(value for name, value in os.environ.items() if name[:4] == "AWS_"))

    def _object(self, path: str) -> dict[str, str]:
        return _address(f"{self.root}/{path}")

    def _pages(self, operation: str, path: str, **options: str) -> Any:
        bucket, prefix = self._object(path).values()
        return self._s3.get_paginator(operation).paginate(Bucket=bucket, Prefix=prefix, **options)

    def names(self, path: str = "") -> list[str]:
        pages = self._pages("list_objects_v2", path and f"{path}/", Delimiter="/")
        keys = pages.search("[Contents[].Key, CommonPrefixes[].Prefix][]")
        own = self._object(path and f"{path}/")["Key"]
        return sorted(name for key in keys if key and (name := key[len(own) :].rstrip("/")))

    def read(self, path: str) -> bytes | None:
        try:
            return bytes(self._s3.get_object(**self._object(path))["Body"].read())
        except self._s3.exceptions.NoSuchKey:
            return None

    def write(self, path: str, content: bytes) -> None:
        self._s3.put_object(Body=content, **self._object(path))

    def put(self, path: str, source: str) -> None:
        if source.startswith("s3://"):
            self._s3.copy(_address(source), **self._object(path))
        else:
            self._s3.upload_file(source, **self._object(path))

    def get(self, path: str, target: Path) -> Path:
        self._s3.download_file(Filename=str(target), **self._object(path))
        return target

    def delete(self, path: str) -> None:
        bucket, own = self._object(path).values()
        for key in self._pages("list_objects_v2", path).search("Contents[].Key"):
            if key and (key == own or key.startswith(f"{own}/")):
                self._s3.delete_object(Bucket=bucket, Key=key)

    def clear_abandoned(self, path: str) -> None:
        bucket = self._object(path)["Bucket"]
        for file in self._pages("list_objects_v2", f"{path}/").search("Contents[]"):
            if file and _is_abandoned(file["LastModified"]):
                self._s3.delete_object(Bucket=bucket, Key=file["Key"])


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@cache
def _client(*environment: str) -> Any:
    """Return a client for the present `AWS_*` variables. Retrying is left to our own setting."""
    config = import_extra("botocore.config", extra="s3").Config(
        connect_timeout=10, retries={"total_max_attempts": 2, "mode": "standard"}
    )
    return import_extra("boto3", extra="s3").Session().client("s3", config=config)
