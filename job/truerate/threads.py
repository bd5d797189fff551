"""How many threads to use, and an ordered map over them."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # v2, then v1


@cache
def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the processors that this process may use, within a container's CPU limit."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or the quota is "max"
            quota, period = (int(n) for name in names for n in (cgroup / name).read_text().split())
            if quota > 0:
                cpus = min(cpus, math.ceil(quota / period))
    return cpus


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int
) -> Generator[Result, None, None]:
    """Map over `items` on several threads, holding at most one item more than there are threads."""
    if threads == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            while waiting and (len(waiting) > threads or waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def each_in_order(action: Callable[[Item], object], items: Iterable[Item], *, apart: bool) -> None:
    """Act on one item at a time. If `apart`, do it on another thread while the next is made."""
    with ThreadPoolExecutor(1) as pool:
        pending: Future[object] = pool.submit(object)
        for item in items:
            pending.result()
            pending = pool.submit(action, item)
            if not apart:
                pending.result()
        pending.result()
