"""S3 through boto3, so that reading and writing share one endpoint and one set of credentials.

Each request is retried by itself, so a busy moment never costs a whole scan or upload. Arrow's own
client is not used: its stream publishes a file that failed halfway.
"""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from io import BufferedReader, BytesIO
from pathlib import Path
from threading import get_ident
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from fsspec.utils import glob_translate

from truerate.warehouse.faults import Fault, Lasting, Passing, Patience, Rejected
from truerate.warehouse.stores.scratch import is_abandoned
from truerate.warehouse.waits import silence

CONNECT_SECONDS = 10
READ_AHEAD = 1 << 18  # bytes

_TRANSFER = TransferConfig(
    multipart_threshold=64 << 20, multipart_chunksize=16 << 20, num_download_attempts=1
)
_NO_ANSWER = exceptions.ConnectionError, exceptions.HTTPClientError
_REPLACED = 412  # the status of a request for a version of an object that has gone


class S3Folder:
    def __init__(self, root: str, patience: Patience) -> None:
        self.root = root.rstrip("/")
        self._patience = patience
        with _classified(patience):
            self._s3 = _client(patience)

    def _object(self, path: str) -> dict[str, str]:
        return _address(f"{self.root}/{path}")

    def _list(self, prefix: str, **options: str) -> Iterator[dict[str, Any]]:
        """Yield the objects that start so, and with a `Delimiter` the folders, by path."""
        bucket, own = self._object("").values()
        pages = self._s3.get_paginator("list_objects_v2")
        with _classified(self._patience):
            for page in pages.paginate(Bucket=bucket, Prefix=own + prefix, **options):
                for entry in (*page.get("Contents", ()), *page.get("CommonPrefixes", ())):
                    yield entry | {"path": (entry.get("Key") or entry["Prefix"])[len(own) :]}

    def names(self, path: str = "") -> list[str]:
        inside = path and f"{path}/"
        entries = self._list(inside, Delimiter="/")
        return sorted(name for each in entries if (name := each["path"][len(inside) :].rstrip("/")))

    def files(self, pattern: str) -> dict[str, int]:
        start = re.split(r"[*?\[]", pattern)[0]
        matches = re.compile("|".join(glob_translate(p) for p in (pattern, f"{pattern}/**"))).match
        return {
            entry["path"]: entry["Size"]
            for entry in self._list(start)
            if matches(entry["path"]) and not entry["path"].endswith("/")
        }

    def size(self, path: str) -> int | None:
        with _classified(self._patience):
            try:
                return int(self._s3.head_object(**self._object(path))["ContentLength"])
            except exceptions.ClientError as error:
                if _status(error.response) != 404:
                    raise
        return None

    def read(self, path: str, n_bytes: int | None = None) -> bytes | None:
        version = self.read_version(path, n_bytes)
        return version[1] if version else None

    def versions(self, prefix: str) -> dict[str, str]:
        """Return the ETag of each object that starts so."""
        return {entry["path"]: entry["ETag"] for entry in self._list(prefix)}

    def read_version(self, path: str, n_bytes: int | None = None) -> tuple[str, bytes] | None:
        """Return an object's ETag and its content, or None if there is no such object."""
        part = {"Range": f"bytes=0-{n_bytes - 1}"} if n_bytes else {}
        with _classified(self._patience):
            try:
                response = self._s3.get_object(**self._object(path), **part)
            except self._s3.exceptions.NoSuchKey:
                return None
            return response["ETag"], _content(response)

    def write(self, path: str, content: bytes) -> None:
        self.write_version(path, content)

    def write_version(self, path: str, content: bytes) -> str:
        """Return the new object's ETag."""
        return self._put_whole(path, BytesIO(content))

    def _put_whole(self, path: str, body: BytesIO | BufferedReader) -> str:
        """Send the MD5, without which SeaweedFS stores an upload that is cut short as empty."""
        target = self._object(path)
        if not target["Bucket"].endswith("--x-s3"):  # S3's directory buckets take none
            digest = hashlib.file_digest(body, lambda: hashlib.md5(usedforsecurity=False))
            target["ContentMD5"] = b64encode(digest.digest()).decode()
            body.seek(0)
        with _classified(self._patience):
            return str(self._s3.put_object(Body=body, **target)["ETag"])

    def put(self, path: str, source: str) -> None:
        with _classified(self._patience):
            if source.startswith("s3://"):
                self._s3.copy(_address(source), **self._object(path), Config=_TRANSFER)
            elif Path(source).stat().st_size < _TRANSFER.multipart_threshold:
                with Path(source).open("rb") as body:
                    self._put_whole(path, body)
            else:
                self._s3.upload_file(source, **self._object(path), Config=_TRANSFER)

    def get(self, path: str, target: Path) -> Path:
        with _classified(self._patience):
            self._s3.download_file(Filename=str(target), **self._object(path), Config=_TRANSFER)
        return target

    def delete_file(self, path: str) -> None:
        with _classified(self._patience):
            self._s3.delete_object(**self._object(path))

    def delete_folder(self, path: str) -> None:
        for entry in self._list(f"{path}/"):
            self.delete_file(entry["path"])

    def clear_abandoned(self, prefix: str) -> None:
        """Delete what runs that ended long ago left under a prefix. S3 has no lock to tell by."""
        for entry in self._list(prefix):
            if is_abandoned(entry["LastModified"]):
                self.delete_file(entry["path"])


class S3Reader(AbstractFileSystem):  # type: ignore[misc]
    """What DuckDB needs to read `s3://`, with no extension to download."""

    protocol, cachable = "s3", False

    def __init__(self, patience: Patience) -> None:
        super().__init__()
        self._patience = patience
        self._heads: dict[str, dict[str, Any]] = {}
        self.fault: Fault | None = None  # the first since `invalidate_cache`

    @contextmanager
    def client(self) -> Iterator[Any]:
        """DuckDB goes on asking after some failures. Once there is one, no request is made."""
        if self.fault:
            raise self.fault
        try:
            with _classified(self._patience):
                yield _client(self._patience)
        except Fault as fault:
            self.fault = self.fault or fault
            raise

    def glob(self, path: str, **_: object) -> list[str]:
        bucket, pattern = _address(path).values()
        prefix = re.split(r"[*?\[]", pattern)[0]
        if prefix == pattern:
            return [f"s3://{bucket}/{pattern}"]
        matches = re.compile(glob_translate(pattern)).match
        with self.client() as s3:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            keys = pages.search("Contents[].Key")
            return [f"s3://{bucket}/{key}" for key in keys if key and matches(key)]

    def info(self, path: str, **_: object) -> dict[str, Any]:
        """DuckDB asks several times for each query, so answers last until `invalidate_cache`."""
        key = path.removeprefix("s3://")
        if not (head := self._heads.get(key)):
            with self.client() as s3:
                head = self._heads[key] = s3.head_object(**_address(key))
        return {"name": path, "type": "file", "size": head["ContentLength"], **head}

    def invalidate_cache(self, path: str | None = None) -> None:
        self._heads.clear()
        self.fault = None

    def modified(self, path: str) -> datetime:
        changed: datetime = self.info(path)["LastModified"]
        return changed

    def _open(self, path: str, mode: str = "rb", **_: object) -> _Object:
        return _Object(self, path)


class _Object(AbstractBufferedFile):  # type: ignore[misc]
    """DuckDB's threads share one open file, and each seeks and then reads, with no lock.

    So a position belongs to the thread that sought it. With fsspec's one position and its cache, a
    thread would get another's bytes, and where those are not compressed nothing would notice.
    """

    def __init__(self, reader: S3Reader, path: str) -> None:
        super().__init__(reader, path, cache_type="none")
        # Not a `threading.local`, which ends with each call on a thread that Python did not start.
        self._sought: dict[int, int] = {}  # by thread, until it reads
        self.loc: int = 0
        self._block = 0, b""  # the last bytes fetched, and where they start

    def tell(self) -> int:
        return self._sought.get(get_ident(), self.loc)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self.size}
        self.loc = self._sought[get_ident()] = origins[whence] + offset
        return self.tell()

    def read(self, length: int = -1) -> bytes:
        start = self._sought.pop(get_ident(), self.loc)
        end = self.size if length < 0 else min(start + length, self.size)
        if start >= end:
            return b""
        first, content = self._block
        if not first <= start < end <= first + len(content):
            first = start if self.size > READ_AHEAD else 0  # a small file takes one request
            content = self._fetch_range(first, min(end + READ_AHEAD, self.size))
            self._block = first, content
        self.loc = end
        return content[start - first : end - first]

    def _fetch_range(self, start: int, end: int) -> bytes:
        """Fail if the object was replaced meanwhile, and never mix two versions of it."""
        wanted = {"Range": f"bytes={start}-{end - 1}", "IfMatch": self.details["ETag"]}
        with self.fs.client() as s3:
            return _content(s3.get_object(**_address(self.path), **wanted))


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _content(response: dict[str, Any]) -> bytes:
    """Read a body. It comes after the request's own retries, so a break in it is still passing."""
    try:
        return bytes(response["Body"].read())
    except exceptions.BotoCoreError as error:
        raise Passing(str(error)) from None


def _status(response: dict[str, Any]) -> int:
    return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _is_busy(response: dict[str, Any]) -> bool:
    is_slow = response.get("Error", {}).get("Code") == "RequestTimeout"  # which has the status 400
    return is_slow or _status(response) in (408, 409, 429) or _status(response) >= 500


@contextmanager
def _classified(patience: Patience) -> Iterator[None]:
    try:
        try:
            yield
        except Boto3Error as wrapper:  # a transfer wraps the error of its request
            raise (getattr(wrapper, "last_exception", wrapper.__context__) or wrapper) from None
    except exceptions.ClientError as error:
        if _status(error.response) == _REPLACED:
            raise Passing(str(error)) from None
        raise (Lasting if _is_busy(error.response) else Rejected)(str(error)) from None
    except exceptions.ReadTimeoutError:
        raise Lasting(silence(patience.timeout_seconds)) from None
    except (exceptions.ParamValidationError, exceptions.ProfileNotFound) as error:
        raise Rejected(str(error)) from None
    except (exceptions.BotoCoreError, Boto3Error) as error:
        raise Lasting(str(error)) from None


def _wait_to_retry(
    patience: Patience, attempts: int, response: Any, caught_exception: Exception | None, **_: Any
) -> float | None:
    """Answer botocore's `needs-retry` event, by our own schedule."""
    if isinstance(caught_exception, _NO_ANSWER):
        return patience.next_wait(
            attempts, f"S3 did not answer ({type(caught_exception).__name__})."
        )
    if response and _is_busy(response[1]):
        return patience.next_wait(attempts, f"S3 answered {_status(response[1])}.")
    return None


def _client(patience: Patience) -> Any:
    environment = (item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _client_for(patience, *environment)


@cache
def _client_for(patience: Patience, *environment: tuple[str, str]) -> Any:
    config = Config(
        connect_timeout=min(CONNECT_SECONDS, patience.timeout_seconds),
        read_timeout=patience.timeout_seconds,
        retries={"total_max_attempts": 1, "mode": "standard"},
    )
    client = boto3.Session().client("s3", config=config)
    client.meta.events.register("needs-retry.s3", partial(_wait_to_retry, patience))
    return client
