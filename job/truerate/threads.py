"""Work on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int
) -> Generator[Result]:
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


def after[Item](task: Callable[[], object], items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items once `task` is done. It runs while the first of them is being made."""
    items = iter(items)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(task)
        first = list(islice(items, 1))
        running.result()
    return chain(first, items)


def each_in_order[Item](
    action: Callable[[Item], object], items: Iterable[Item], *, in_background: bool
) -> None:
    """Act on one item at a time. With `in_background`, the next item is made meanwhile."""
    if not in_background:
        for item in items:
            action(item)
        return
    with ThreadPoolExecutor(1) as pool:
        pending: Future[object] = pool.submit(object)
        for item in items:
            pending.result()
            pending = pool.submit(action, item)
        pending.result()
