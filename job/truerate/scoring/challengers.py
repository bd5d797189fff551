"""The challengers of a night: loading them, and publishing their shadows after its scores."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from truerate.bundle.bundle import Bundle
from truerate.bundle.store import Store
from truerate.columns.classes import Classes
from truerate.columns.names import folded
from truerate.errors import DataError, ModelError, TruerateError, listing
from truerate.project import Project
from truerate.scoring.shadows import count_feeds, failure_of
from truerate.scoring.staging import Job, Part
from truerate.scoring.tally import Tally, broken_feeds, feature_drift
from truerate.settings import Settings
from truerate.warehouse.destinations.destination import Staged
from truerate.warehouse.faults import was_interrupted
from truerate.warehouse.output.ownership import require_own_tables

log = logging.getLogger(__name__)

Stager = Callable[[Project, Job, Sequence[Bundle], Path], list[Part | None]]


@dataclass(frozen=True)
class Challengers:
    """The versions that `challengers` names."""

    bundles: dict[str, Bundle] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why the others did not load

    @staticmethod
    def load(settings: Settings) -> Challengers:
        found = Challengers()
        for name in settings.challengers:
            try:
                # A store holds one bundle at a time, so the project's keeps the published one.
                bundle = Store(settings).load_unchecked(name)
                found.bundles[bundle.version] = bundle
            except Exception as error:
                found.failures[name] = failure_of(error)
        return found

    def beside(self, published: Bundle) -> list[Bundle]:
        """Return those that can be scored in the shadow of this version."""
        others = (each for each in self.bundles.values() if each.version != published.version)
        return [each for each in others if not _other_classes(each, published.classes)]


class ShadowNight:
    """One date's challengers. What goes wrong with one of them ends up in `warnings`."""

    def __init__(
        self, project: Project, job: Job, bundle: Bundle, challengers: Challengers
    ) -> None:
        self._project, self._job, self._bundle = project, job, bundle
        self._challengers = challengers.beside(bundle)
        self._parts: list[Part] | None = None  # from the shared read, if that worked
        self.versions: list[str] = []  # those that were written
        self.warnings: list[str] = []
        for name, failure in challengers.failures.items():
            self._failed(name, failure)
        for version, each in challengers.bundles.items():
            if problem := _other_classes(each, bundle.classes):
                self._failed(version, problem)

    def stage(self, stager: Stager, scratch: Path) -> list[Part]:
        """Stage the night with its challengers, or alone if their columns break the read."""
        project, job, bundle = self._project, self._job, self._bundle
        try:
            parts = stager(project, job, [bundle, *self._challengers], scratch)
        except TruerateError as error:
            if was_interrupted(error) or all(_used(c) <= _used(bundle) for c in self._challengers):
                raise
            log.info("Reading %s again, without the challengers' features.", job.day)
            return list(filter(None, stager(project, job, [bundle], scratch)))
        self._parts = list(filter(None, parts))
        return self._parts

    def write(self, stager: Stager, scratch: Path, write: Callable[..., object]) -> None:
        """Give each challenger's files to `write`, which is as `Output.publish`."""
        project, job = self._project, self._job
        for bundle in self._challengers:
            with self._guarded(bundle.version):
                # Published files are hard links into `scratch`, so no name there may be used again.
                parts, own = self._parts, scratch / bundle.version
                own.mkdir()
                if parts is None:  # a read for each, so that one's column cannot cost another
                    parts = list(filter(None, stager(project, job, [self._bundle, bundle], own)))
                shadows, feeds = [part.shadows[bundle.version] for part in parts], Tally()
                for shadow in shadows:
                    if shadow.failure:
                        raise DataError(shadow.failure)
                    count_feeds(feeds, shadow.feeds)
                files = tuple(shadow.file for shadow in shadows if shadow.file)
                patience = project.session.patience
                staged = Staged(files, shadows[0].schema, own, patience, bundle.version)
                require_own_tables(project.output, ["shadow_scores"])
                write("shadow_scores", job.day, staged)
                self.versions.append(bundle.version)
                for warning in feed_warnings(job, bundle, feeds):
                    self._warn(warning)

    @contextmanager
    def _guarded(self, version: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failed(version, failure_of(error))

    def _failed(self, version: str, failure: str) -> None:
        self._warn(f"The challenger {version} was not scored for {self._job.day}. {failure}")

    def _warn(self, message: str) -> None:
        """The warning stays out of `runs`, which is the same with and without challengers."""
        self.warnings.append(self._project.session.secrets.redact(message))
        log.warning("%s", self.warnings[-1])


def feed_warnings(job: Job, bundle: Bundle, tally: Tally) -> Iterator[str]:
    drift = feature_drift(bundle, tally) if tally.n_rows else []
    for problem in broken_feeds(bundle, drift, tally.n_rows, job.settings.allow_broken):
        yield f"The shadow scores of {bundle.version} for {job.day} may mislead. {problem}"


def require_classes(bundle: Bundle, published: Classes) -> None:
    if problem := _other_classes(bundle, published):
        raise ModelError(f"{bundle.version} cannot be scored in shadow. {problem}")


def _other_classes(bundle: Bundle, published: Classes) -> str | None:
    ours, theirs = (set(map(folded, each.output_names)) for each in (bundle.classes, published))
    if ours == theirs and set(bundle.classes.names) == set(published.names):
        return None
    return (
        f"It has the classes {listing(bundle.classes)}, and the published model has "
        f"{listing(published)}. Give it the same classes, and the same positive one."
    )


def _used(bundle: Bundle) -> set[str]:
    return {bundle.features[index].name for index in bundle.contract.used}
