"""Progress of long work. Nothing is shown unless a caller, such as the CLI, sets a display."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task. Its value is a function to call with each amount of work done."""
    show = display.get()
    return show(description, total) if show else nullcontext(lambda _: None)
