"""The `artifacts` folder: versions that never change, and which of them is current."""

import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from threading import Lock

from truerate.bundle.bundle import Bundle
from truerate.bundle.manifest import Manifest, dump_manifest, parse_manifest
from truerate.bundle.promotions import PROMOTIONS, Promotion, new_record_path
from truerate.errors import ModelError, TruerateError, listing
from truerate.settings import Settings
from truerate.warehouse.faults import Patience, explained
from truerate.warehouse.location import Location, is_on_s3
from truerate.warehouse.stores.folders import folder_address, open_folder

log = logging.getLogger(__name__)

CURRENT, MANIFEST = "CURRENT", "manifest.json"

_VERSION = re.compile(r"v(\d+)-[0-9a-f]{8}")


class Store:
    def __init__(self, settings: Settings) -> None:
        location = Location.parse(settings.artifacts, folder=settings.folder, setting="artifacts")
        self._patience, self._secrets = Patience.of(settings), settings.secrets()
        with explained("open the artifacts folder", self._secrets):
            self._folder = open_folder(
                folder_address(location, setting="artifacts"), self._patience
            )
        self._shown = location.shown
        self._loaded: dict[str, Bundle] = {}
        self._loading = Lock()

    def _read(self, path: str) -> bytes | None:
        return self._patience.retrying(
            lambda: self._folder.read(path), "read the bundle", self._secrets
        )

    def _write(self, path: str, content: bytes) -> None:
        self._patience.retrying(
            lambda: self._folder.write(path, content), "save the bundle", self._secrets
        )

    def _names(self) -> list[str]:
        names = self._patience.retrying(self._folder.names, "list the bundles", self._secrets)
        return sorted(filter(_VERSION.fullmatch, names), key=_number)

    def versions(self) -> dict[str, Manifest]:
        """Return the versions, oldest first. One that is half saved has no manifest yet.

        A damaged one is left out with a warning, so that it cannot hide the way back.
        """
        versions = {}
        for name in self._names():
            try:
                if found := self.manifest(name):
                    versions[name] = found
            except ModelError as error:
                log.warning("%s", error)
        return versions

    def manifest(self, version: str) -> Manifest | None:
        written = self._read(f"{version}/{MANIFEST}")
        return None if written is None else parse_manifest(written, version)

    def require_manifest(self, version: str) -> Manifest:
        if not (manifest := self.manifest(version)):
            raise ModelError(
                f"Version {version} is not in {self._shown}. Restore it. To score with another "
                "version in its place, name one from `truerate models` with --model."
            )
        return manifest

    def has(self, version: str) -> bool:
        return version in self._names()

    def current(self) -> str | None:
        return (self._read(CURRENT) or b"").decode(errors="replace").strip() or None

    def resolve(self, version: str | None) -> str:
        """Return a version's whole name. `v3` will do, and None or `current` is the current one."""
        if version in (None, "current") and not (version := self.current()):
            raise ModelError(
                f"There is no model in {self._shown}. Make one with `truerate import` or "
                "`truerate train`, or set artifacts to the folder that has it."
            )
        if version and _VERSION.fullmatch(version):
            return version
        names = self._names()
        if len(found := [name for name in names if name.startswith(f"{version}-")]) != 1:
            raise ModelError(f"{version} names no one version. There are: {listing(names[::-1])}.")
        return found[0]

    def load(self, version: str | None = None) -> Bundle:
        """Return a version that has passed its probes here."""
        bundle = self.load_unchecked(version)
        bundle.check_probes()
        return bundle

    @contextmanager
    def loading_ahead(self, version: str | None) -> Iterator[None]:
        """Load a version from disk on another thread, since compiling needs no interpreter.

        Any error is left for whoever then asks for that version.
        """
        with ThreadPoolExecutor(1) as pool:
            if not is_on_s3(self._folder.root):
                pool.submit(self.load, version)
            yield

    def load_unchecked(self, version: str | None = None) -> Bundle:
        """The caller must call `check_probes` before it scores."""
        with self._loading:
            return self._load(self.resolve(version))

    def _load(self, name: str) -> Bundle:
        if name not in self._loaded:
            manifest = self.require_manifest(name)
            content = self._read(f"{name}/{manifest.model.file}") or b""
            if sha256(content).hexdigest() != manifest.model.sha256:
                raise ModelError(
                    f"The model file of {name} is missing or was changed. Restore it from a copy "
                    "(with git, mark it as binary), or import the model again."
                )
            self._loaded = {name: Bundle(manifest, content, name)}
        return self._loaded[name]

    def save(self, bundle: Bundle, *, promote: bool = False) -> str:
        """Save a new version. Only the first becomes current unasked."""
        bundle.check_probes()
        manifest = replace(bundle.manifest, made_at=datetime.now(UTC))
        written, digest = dump_manifest(manifest)
        name = f"v{max(map(_number, self._names()), default=0) + 1}-{digest[:8]}"
        self._write(f"{name}/{manifest.model.file}", bundle.content)
        self._write(f"{name}/{MANIFEST}", written)
        if promote or not self.current():
            self.promote(name, by=manifest.made_by)
        return name

    def promote(self, version: str, *, by: str = "promote") -> Promotion:
        """Make a version current, and record it. Only a fault of that version can refuse it."""
        name, previous = self.load(version).version, None
        with suppress(TruerateError):
            previous = self.current()
        self._write(CURRENT, f"{name}\n".encode())
        promotion = Promotion(datetime.now(UTC), name, previous, by)
        try:
            self._write(new_record_path(promotion.promoted_at), promotion.to_json())
        except TruerateError as error:
            log.warning("%s is current, but that could not be recorded. %s", name, error)
        return promotion

    def promotions(self) -> list[Promotion]:
        """Return the promotions, oldest first. What cannot be read is left out, with a warning."""
        promotions = []
        try:
            names = self._patience.retrying(
                lambda: self._folder.names(PROMOTIONS), "list the promotions", self._secrets
            )
        except TruerateError as error:
            log.warning("%s", error)
            return []
        for path in (f"{PROMOTIONS}/{name}" for name in names if name.endswith(".json")):
            try:
                promotions.append(Promotion.from_json(self._read(path) or b""))
            except TruerateError, ValueError:
                log.warning("The record %s in %s cannot be read.", path, self._shown)
        return sorted(promotions, key=lambda each: each.promoted_at)


def _number(version: str) -> int:
    return int(version[1 : version.index("-")])
