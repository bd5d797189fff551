"""Which files a folder or a glob stands for: those that Spark, Hive and Arrow would read."""

import glob
import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import unquote

from truerate.errors import SettingsError
from truerate.warehouse.faults import Patience, Rejected
from truerate.warehouse.stores import delta
from truerate.warehouse.stores.folders import Folder, open_folder

_STREAM_LOG = "_spark_metadata"
_NOTES = re.compile(
    r"(readme|license)(\.txt)?|(\w*manifest|metadata|schema)(\.json)?|.*\.(md|ya?ml|crc|sql)",
    re.IGNORECASE,
)
# Tables that keep superseded rows among their files, and a path that gives each away.
_OTHER_TABLES = {
    "an Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
    "a Hive ACID": re.compile(r"(^|/)(base_\d{7}|(delete_)?delta_\d{7}_\d{7})[^/]*/"),
}


@dataclass(frozen=True)
class Listing:
    """The committed files under `root` that match `pattern`, or whose folder does."""

    root: str
    pattern: str
    patience: Patience
    shown: str  # for messages

    @cached_property
    def files(self) -> list[str]:
        return self._matching(self.pattern)

    @cached_property
    def top_folders(self) -> list[str]:
        """What is directly under the root, and could be or hold one of the files."""
        names, first = self._folder.names(), self.pattern.partition("/")[0]
        _refuse_table_formats([f"{name}/" for name in names], self.shown)
        names = [name for name in names if self._is_visible(name) and not _NOTES.fullmatch(name)]
        return [name for name in names if fnmatchcase(name, first)]

    def files_in(self, folders: Collection[str]) -> list[str]:
        """List only these folders. Those below the top ones can come only from `files`."""
        if any("/" in folder for folder in folders):
            inside = tuple(f"{self.root}/{folder}/" for folder in folders)
            return [path for path in self.files if path.startswith(inside)]
        first, _, rest = self.pattern.partition("/")
        rest = self.pattern if first == "**" else rest or "*"
        return [path for each in folders for path in self._matching(f"{glob.escape(each)}/{rest}")]

    def relative(self, path: str) -> str:
        return path.removeprefix(f"{self.root}/")

    def _matching(self, pattern: str) -> list[str]:
        sizes, committed = self._folder.files(pattern), self._committed
        _refuse_table_formats(sizes, self.shown)
        return [
            f"{self.root}/{path}"
            for path, size in sorted(sizes.items())
            if size  # Hive writes an empty file for a task that had no rows
            and all(map(self._is_visible, path.split("/")))
            and not _NOTES.fullmatch(path.rpartition("/")[2])
            and (committed is None or path.rpartition("/")[2] in committed)
        ]

    def _is_visible(self, name: str) -> bool:
        """A hidden name counts if the pattern asks for it."""
        parts = self.pattern.split("/")
        return not is_hidden(name) or any(is_hidden(p) and fnmatchcase(name, p) for p in parts)

    @cached_property
    def _folder(self) -> Folder:
        return open_folder(self.root, self.patience)

    @cached_property
    def _committed(self) -> set[str] | None:
        """The names of a streaming sink's files, or None if it is not one."""
        # The folder may be one partition of a table, whose log is then further up.
        table = open_folder(re.sub(r"(/[^/=]+=[^/]*)+$", "", self.root), self.patience)
        if _names(table, delta.LOG):
            _refuse_table_formats([f"{delta.LOG}/"], self.shown)
        batches = _names(table, _STREAM_LOG)
        return _committed_by_stream(table, batches) if batches else None


def is_hidden(name: str) -> bool:
    """Tell a writer's own files, such as `_temporary` and `_SUCCESS`, from data, as Spark does.

    >>> [is_hidden(name) for name in ("_temporary", ".a.crc", "a._COPYING_", "_day=1", "000000_0")]
    [True, True, True, False, False]
    """
    is_partition = "=" in name
    unfinished = name.endswith(("._COPYING_", "_$folder$"))
    return name.startswith(".") or (name.startswith("_") and not is_partition) or unfinished


def _names(table: Folder, path: str) -> list[str]:
    with suppress(Rejected, PermissionError):  # the job may be allowed to see only its partitions
        return table.names(path)
    return []


def _refuse_table_formats(paths: Collection[str], shown: str) -> None:
    if any(f"/{delta.LOG}/" in f"/{path}" for path in paths):
        top = re.split(r"/[^/]*[=*?\[]", shown)[0]
        raise SettingsError(
            f"{shown} holds files of a Delta table, some of which may be superseded. Give the "
            f"table's own folder, such as delta://{top}"
        )
    for kind, sign in _OTHER_TABLES.items():
        if any(map(sign.search, paths)):
            raise SettingsError(
                f"{shown} is {kind} table, some of whose files may be superseded. Export its rows "
                "to plain Parquet, or read it in a query with a DuckDB extension."
            )


def _committed_by_stream(table: Folder, batches: list[str]) -> set[str]:
    """Return the names of the files that Spark's streaming sink has committed.

    Its log has a file for each batch: a version line, then a JSON line for each data file. A
    batch named `N.compact` repeats all those before it.
    """
    numbered = {
        int(m[1]): name for name in batches if (m := re.fullmatch(r"(\d+)(\.compact)?", name))
    }
    first = max((n for n, name in numbered.items() if name.endswith(".compact")), default=0)
    contents = (table.read(f"{_STREAM_LOG}/{name}") for n, name in numbered.items() if n >= first)
    lines = (line for content in contents for line in (content or b"").splitlines()[1:])
    return {unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines}
