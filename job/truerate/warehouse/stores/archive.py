"""Many small files in one, which keeps those that were used lately."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

MOST_BYTES = 16 << 20
MOST_IDLE = 3  # renewals that an entry outlasts unused, since `score` reads less than `monitor`


class Entry(NamedTuple):
    n_idle: int
    content: bytes


@dataclass(frozen=True)
class Archive:
    entries: dict[str, Entry] = field(default_factory=dict)

    @staticmethod
    def of(content: bytes) -> Archive:
        """One that is damaged has no entries."""
        try:
            with ZipFile(BytesIO(content)) as file:
                return Archive(
                    {
                        each.filename: Entry(int(each.comment), file.read(each))
                        for each in file.infolist()
                    }
                )
        except BadZipFile, ValueError:
            return Archive()

    def renewed(self, used: Mapping[str, Path]) -> bytes:
        """Return the next archive: these files, the smallest first, and then older entries."""
        with ZipFile(content := BytesIO(), "w") as file:

            def add(key: str, entry: Entry) -> None:
                if entry.n_idle <= MOST_IDLE and content.tell() + len(entry.content) <= MOST_BYTES:
                    info = ZipInfo(key)
                    info.comment = b"%d" % entry.n_idle
                    file.writestr(info, entry.content)

            for key in sorted(used, key=lambda key: used[key].stat().st_size):
                add(key, Entry(0, used[key].read_bytes()))
            for key, (n_idle, old) in self.entries.items():
                if key not in used:
                    add(key, Entry(n_idle + 1, old))
        return content.getvalue()
