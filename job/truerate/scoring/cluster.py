"""Stage on a Dask cluster. Workers run the same `stage` as one process does, and never publish."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from truerate.bundle.bundle import Bundle
from truerate.bundle.manifest import dump_manifest, parse_manifest
from truerate.bundle.store import Store
from truerate.errors import SettingsError, TruerateError, import_extra
from truerate.project import Project, open_project
from truerate.scoring.challengers import Challengers
from truerate.scoring.shadows import ShadowPart, failure_of
from truerate.scoring.staging import ChunkScorer, Job, Part, stage
from truerate.secrets import expand
from truerate.settings import SourceSettings
from truerate.warehouse.destinations.destination import StagedFile
from truerate.warehouse.faults import Lasting
from truerate.warehouse.location import is_on_s3
from truerate.warehouse.queries.partitions import split, split_files
from truerate.warehouse.queries.query import Query
from truerate.warehouse.sql import literal
from truerate.warehouse.stores.folders import (
    STAGING,
    Folder,
    LocalFolder,
    folder_address,
    open_folder,
)
from truerate.warehouse.stores.scratch import RUN_PREFIX, scratch_folder
from truerate.warehouse.waits import Watchdog, briefly

PARTITIONS_A_THREAD = 4  # so that a slow or lost worker holds up little
CONNECT_SECONDS = 30

Packed = tuple[str, bytes, bytes]  # a bundle's version, manifest and model


class Cluster:
    """Splits a single date among the workers, or gives each worker whole dates of a backfill."""

    def __init__(
        self,
        client: Any,
        shared: Folder,
        store: Store,
        plan: list[tuple[Job, str]],
        challengers: Challengers,
        n_threads: int,
    ) -> None:
        self._client, self._shared, self._store = client, shared, store
        self._challengers, self._n_threads = challengers, n_threads
        self._later = deque(plan if len(plan) >= max(self._n_threads, 2) else [])
        self._started: dict[str, Any] = {}
        self._bundles: dict[str, Any] = {}

    def stage(
        self, project: Project, job: Job, bundles: Sequence[Bundle], scratch: Path
    ) -> list[Part | None]:
        while self._later and len(self._started) < 2 * self._n_threads:
            ahead, version = self._later.popleft()
            first = self._store.load(version)
            self._started[ahead.run_id] = self._submit(
                ahead, [first, *self._challengers.beside(first)]
            )
        session, shared = project.session, self._shared
        session.afterwards(lambda: _clear(shared, job.run_id))
        if job.run_id in self._started:
            futures = [self._started.pop(job.run_id)]
        else:
            partitions = session.retrying(
                lambda: self._partitions(project, job, bundles[0]), f"read {job.query.name}"
            )
            futures = [self._submit(partition, bundles) for partition in partitions]
        with session.explaining(f"score {job.day} on the cluster"), _classified():
            parts = self._gather(futures, session.patience.timeout_seconds)
        names = {part.file.address.rpartition("/")[2] for part in parts if part}
        if not names <= set(shared.names(job.run_id)):
            raise SettingsError(
                f"The workers' files are not in {shared.root} here. Set staging to s3://, or to a "
                "folder that all the machines share."
            )
        return parts

    def _gather(self, futures: list[Any], timeout_seconds: float) -> list[Part | None]:
        """Wait for the tasks, however long they take, as long as some worker's heart beats."""
        watchdog = Watchdog(timeout_seconds)

        def result(future: Any) -> Part | None:
            last_beat = 0.0
            while True:
                with suppress(TimeoutError):
                    part: Part | None = future.result(timeout=min(timeout_seconds / 4, 5))
                    watchdog.progress()
                    return part
                workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
                if (beat := max((each["last_seen"] for each in workers), default=0)) > last_beat:
                    last_beat = beat
                    watchdog.progress()

        return watchdog.run(lambda: list(map(result, futures)))

    def _partitions(self, project: Project, job: Job, bundle: Bundle) -> list[Job]:
        session, n_partitions = project.session, PARTITIONS_A_THREAD * self._n_threads
        if partitions := split(session, job.query, job.day, job.as_of, n_partitions):
            return [replace(job, partition=partition) for partition in partitions]
        # The query needs all its rows at once. It runs here, once, and its result is split.
        rows = job.query.open_date(session, job.day, job.as_of)
        # Made only to stop early if columns are missing.
        ChunkScorer(job, bundle, rows, project.output.destination)
        local, name = session.new_file(), f"{job.run_id}/features.part"
        rows.session.db.execute(f"copy ({rows.select}) to {literal(str(local))} (format parquet)")
        self._shared.put(name, str(local))
        result = f"{self._shared.root}/{name}"
        whole = Query(
            job.query.name, 'select * from "features"', {"features": SourceSettings(uri=result)}
        )
        return [
            replace(job, query=whole, partition=s)
            for s in split_files(session, [result], n_partitions)
        ]

    def _submit(self, job: Job, bundles: Sequence[Bundle]) -> Any:
        packed = list(map(self._packed, bundles))
        return self._client.submit(_stage_partition, job, packed, self._shared.root, pure=False)

    def _packed(self, bundle: Bundle) -> Any:
        if bundle.version not in self._bundles:  # as a task, so that a new worker can get it again
            packed = bundle.version, dump_manifest(bundle.manifest)[0], bundle.content
            self._bundles[bundle.version] = self._client.submit(tuple, packed, pure=False)
        return self._bundles[bundle.version]


@contextmanager
def open_cluster(
    project: Project, plan: list[tuple[Job, str]], challengers: Challengers
) -> Iterator[Cluster]:
    settings, dask = project.settings, import_extra("distributed", extra="dask")
    if not re.fullmatch(
        r"((tcp|tls|wss?)://)?[^@/]+:\d+", address := expand(settings.scheduler or "")
    ):
        raise SettingsError("scheduler must be an address such as tcp://dask-scheduler:8786.")
    session, seconds = project.session, settings.timeout_seconds

    def count_threads() -> int:
        client.wait_for_workers(1, timeout=seconds)
        return sum(client.nthreads().values())

    with ExitStack() as stack:
        with session.explaining("reach the Dask scheduler and its workers"), _classified():
            client = dask.Client(
                address, set_as_default=False, timeout=min(CONNECT_SECONDS, seconds)
            )
            stack.callback(
                briefly, client.close, otherwise="The Dask scheduler did not say goodbye."
            )
            n_threads = Watchdog(seconds).run(count_threads)
        with session.explaining("open the staging folder"):
            shared = stack.enter_context(_shared_folder(project))
        yield Cluster(client, shared, project.store, plan, challengers, n_threads)


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except TruerateError:
        raise
    except Exception as error:  # Dask's own: workers that keep dying, a scheduler that left
        raise Lasting(repr(error)) from None


@contextmanager
def _shared_folder(project: Project) -> Iterator[Folder]:
    session, root = project.session, project.output.destination.folder
    if staging := session.settings.staging:
        root = folder_address(session.locate(staging, setting="staging"), setting="staging")
    if not root or not is_on_s3(root):
        with scratch_folder(Path(root, STAGING) if root else None) as folder:
            yield LocalFolder(str(folder))
        return
    session.allow_s3()
    from truerate.warehouse.stores.s3 import S3Folder

    files, own = S3Folder(root, session.patience), f"{STAGING}/{RUN_PREFIX}{uuid4().hex}"
    files.clear_abandoned(f"{STAGING}/{RUN_PREFIX}")
    try:
        yield S3Folder(f"{files.root}/{own}", session.patience)
    finally:
        _clear(files, own)


def _clear(folder: Folder, path: str) -> None:
    briefly(
        lambda: folder.delete_folder(path), otherwise="A later run will clear the staged files."
    )


@lru_cache(4)  # the published version and a few challengers
def _unpack(version: str, manifest: bytes, content: bytes) -> Bundle:
    bundle = Bundle(parse_manifest(manifest, version), content, version)
    bundle.check_probes()
    return bundle


def _stage_partition(job: Job, packed: list[Packed], shared: str) -> Part | None:
    """Run on a worker. A task can run twice, so each attempt has a file of its own."""
    with open_project(job.settings.model_copy(update={"threads": 1})) as project:
        session = project.session
        if "s3://" in (job.partition or ""):
            session.allow_s3()

        bundles, failed = [_unpack(*packed[0])], {}
        for each in packed[1:]:
            try:
                bundles.append(_unpack(*each))
            except Exception as error:
                failed[each[0]] = ShadowPart(failure=failure_of(error))

        def share(file: StagedFile) -> StagedFile:
            name = f"{job.run_id}/{uuid4().hex}.part"
            open_folder(shared, session.patience).put(name, file.address)
            return replace(file, address=f"{shared}/{name}")

        def share_shadow(shadow: ShadowPart) -> ShadowPart:
            try:
                return replace(shadow, file=shadow.file and share(shadow.file))
            except Exception as error:
                return ShadowPart(failure=failure_of(error))

        def attempt() -> Part | None:
            if not (part := stage(project, job, bundles, session.scratch)):
                return None
            file = share(part.file)
            shadows = {version: share_shadow(each) for version, each in part.shadows.items()}
            return replace(part, file=file, shadows=shadows | failed)

        return session.retrying(attempt, f"score {job.query.name}")
