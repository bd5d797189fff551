"""What went wrong in a library or on a server, and whether to try again.

Each adapter turns its own library's errors into one of the three kinds of `Fault`. Only a
`Passing` one is retried. When its retries run out it becomes `Lasting`, so no outer layer repeats
them: whatever fails is tried `retries + 1` times in all.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from truerate.errors import DataError, TruerateError, WarehouseError
from truerate.secrets import Secrets
from truerate.settings import Settings

log = logging.getLogger(__name__)

FIRST_WAIT = 0.5  # seconds; each wait is twice the last

# Not FileNotFoundError: another run may just have replaced the file, or deleted its folder.
_WRONG_PATH = PermissionError, IsADirectoryError, NotADirectoryError


class Fault(TruerateError):
    """A library's error, in the library's words until `explained` says what was being done."""

    is_explained = False


class Passing(Fault, WarehouseError):
    """A lock, a lost connection, a busy server: the same call may work in a moment."""


class Lasting(Fault, WarehouseError):
    """Trying again now is of no use, though a later run may succeed."""


class Rejected(Fault, DataError):
    """The query, the data or the credentials are wrong."""


@contextmanager
def explained(doing: str, secrets: Secrets | None = None) -> Iterator[None]:
    """Make any fault say what was being done, and keep secrets out of every error of ours.

    This is also the adapter for disks: an OSError or Arrow's error is passing, unless the path is
    wrong.
    """
    secrets = secrets or Secrets()
    try:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise (Rejected if isinstance(error, _WRONG_PATH) else Passing)(str(error)) from None
    except TruerateError as error:
        if was_interrupted(error):  # cleaning up after Ctrl-C or SIGTERM can fail in turn
            raise KeyboardInterrupt from None
        if isinstance(error, Fault) and not error.is_explained:
            error.args = (f"Could not {doing}: {secrets.redact_echo(str(error))}",)
            error.is_explained = True
        error.args = (secrets.redact(str(error)),)
        raise


def was_interrupted(error: BaseException | None) -> bool:
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


@dataclass(frozen=True)
class Patience:
    """How long to wait for a server, and how often to try again."""

    retries: int
    timeout_seconds: float

    @staticmethod
    def of(settings: Settings) -> Patience:
        return Patience(settings.retries, settings.timeout_seconds)

    def next_wait(self, n_failures: int, problem: str) -> float | None:
        """Return the seconds until the next try, which is logged, or None if there is none left."""
        if n_failures > self.retries:
            return None
        log.warning("%s Trying again (%d of %d).", problem, n_failures, self.retries)
        return float(FIRST_WAIT * 2 ** (n_failures - 1))

    def retrying[Result](
        self, action: Callable[[], Result], doing: str, secrets: Secrets
    ) -> Result:
        """Do something that is safe to repeat, and try again after a passing fault."""
        n_failures = 0
        while True:
            try:
                with explained(doing, secrets):
                    return action()
            except Passing as error:
                n_failures += 1
                if (seconds := self.next_wait(n_failures, str(error))) is None:
                    last = Lasting(str(error))
                    last.is_explained = True
                    raise last from None
            time.sleep(seconds)
