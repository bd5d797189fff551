"""Tell passing faults from wrong input, and keep credentials out of both."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from truerate.errors import DataError, TruerateError, WarehouseError
from truerate.secrets import redact

Result = TypeVar("Result")

log = logging.getLogger(__name__)

FIRST_WAIT = 0.5  # seconds; each wait is twice the last

_LIBRARIES = (
    "_duckdb",
    "adbc_",
    "boto",
    "_internal",
    "deltalake",
    "pyarrow",
    "s3transfer",
    "urllib",
)
# DuckDB's errors reach an Arrow stream as plain OSErrors, so they are told apart by their text.
_WRONG_INPUT = (
    *(f"{kind} Error" for kind in ("Binder", "Catalog", "Conversion", "Invalid Input", "Parser")),
    *("Out of Range Error", "Not implemented Error", "Mismatch Type Error", "No files found"),
    *("database does not exist", "not a valid DuckDB", "No files in log segment"),
    *("SQLSTATE: 22", "SQLSTATE: 3F", "SQLSTATE: 42", "password authentication failed"),
    *("[Driver Manager] Could not load", "(403)", "(404)"),
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "AccessDenied", "NoSuchBucket"),
)


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn a library's or the system's error into one of ours, which says what was being done."""
    try:
        yield
    except TruerateError:
        raise
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_LIBRARIES):
            raise
        # DuckDB quotes a window of the SQL, which could cut a password where `redact` misses it.
        # Its advice on CSV files is about options that users cannot give here.
        cause = re.split(r"\n\nLINE |\nThe search space|\nPossible (fixes|Solution)", str(error))[
            0
        ].strip()
        cause = re.sub(
            r"Traceback \(most.*\n( .*\n)*|\n+At:\n[\s\S]*", "", cause
        )  # of our S3 reader
        kind = DataError if any(sign in cause for sign in _WRONG_INPUT) else WarehouseError
        raise kind(redact(f"Could not {doing}: {cause}")) from None


def retrying(action: Callable[[], Result], doing: str, *, retries: int) -> Result:
    """Do something that is safe to repeat, and try again after a passing fault."""
    for attempt in range(retries):
        try:
            with explained(doing):
                return action()
        except WarehouseError as error:
            log.warning("%s Trying again (%d of %d).", error, attempt + 1, retries)
            time.sleep(FIRST_WAIT * 2**attempt)
    with explained(doing):
        return action()
