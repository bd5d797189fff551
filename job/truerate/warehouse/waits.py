"""End a wait that a library would keep up for ever.

libpq has no read timeout, and a thread that is blocked inside it handles no signal. So the call is
made on a thread of its own, which can be left behind.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from truerate.errors import TruerateError
from truerate.warehouse.faults import Passing

log = logging.getLogger(__name__)

CLEAN_UP_SECONDS = 3


class Watchdog:
    """Gives up on a call once it has shown no progress for `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._has_given_up = False

    def progress(self) -> None:
        """Tell the watchdog that the server answered. A call that was given up ends here."""
        if self._has_given_up:
            raise Passing("the call was given up")
        self._deadline = time.monotonic() + self._seconds

    def run[Result](self, call: Callable[[], Result]) -> Result:
        future: Future[Result] = Future()

        def settle() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=settle, daemon=True).start()
        try:
            while not future.done():
                if (left := self._deadline - time.monotonic()) <= 0:
                    raise Passing(silence(self._seconds))
                wait([future], left)
        except BaseException:
            self._has_given_up = True
            raise
        return future.result()


def silence(seconds: float) -> str:
    return f"the server was silent for {seconds:g} s. If it is only slow, raise timeout_seconds."


def briefly(clean_up: Callable[[], object], *, otherwise: str) -> None:
    """Clean up after a failure, which must not wait out a dead server a second time."""
    try:
        Watchdog(CLEAN_UP_SECONDS).run(clean_up)
    except OSError, TruerateError:
        log.warning("%s", otherwise)
