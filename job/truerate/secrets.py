"""Credentials: where they come from, and keeping them out of everything that is written."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from truerate.errors import SettingsError

_WORDS = r"(?:password|passwd|pwd|secret|token|credentials?)"
_SECRET_NAME = re.compile(rf"{_WORDS}|_key", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_IN_URI = re.compile(r"(?:://|^)[^:/@\s]*:(?!//)([^\n']+)@")
_ASSIGNED = re.compile(rf"{_WORDS}\w*(?:\s*=\s*([^\s&'\";]+)|\s*=?\s*'([^']+)')", re.IGNORECASE)
_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD")
_SHORTEST = 4  # hiding shorter strings would garble messages

_known: set[str] = set()


def expand(text: str, *, name: str = "") -> str:
    """Fill in each `${NAME}` from that variable, or from the file that `NAME_FILE` points to."""

    def value(placeholder: re.Match[str]) -> str:
        variable = placeholder[1]
        if path := os.environ.get(f"{variable}_FILE"):
            found = read_text(Path(path)).strip()
        elif (found := os.environ.get(variable, "")) == "":
            raise SettingsError(f"The settings use ${{{variable}}}: set it, or {variable}_FILE.")
        if _SECRET_NAME.search(variable):
            remember(found)
        is_login = "://" in text[: placeholder.start()] and "@" in text[placeholder.end() :]
        return quote(found, safe="") if is_login else found

    expanded = _PLACEHOLDER.sub(value, text)
    if _SECRET_NAME.search(name):
        remember(expanded)
    notice(expanded)
    return expanded


def notice(text: str) -> bool:
    """Remember the passwords in a connection string or in SQL. Return whether there were any."""
    found = _IN_URI.findall(text) + [bare or quoted for bare, quoted in _ASSIGNED.findall(text)]
    for secret in found:
        remember(secret)
    return bool(found)


def remember(secret: str) -> None:
    # A parser that trips over a password's punctuation quotes it back in pieces.
    _known.update((secret, unquote(secret), *re.split(r"[@/:?#%&= ]", secret)))


def redact(text: str) -> str:
    """Return the text without any credential that this process has seen.

    >>> redact(expand("postgresql://ana:s3cr3t-pw@db/prod"))
    'postgresql://ana:***@db/prod'
    """
    secrets = _known | {os.environ.get(variable, "") for variable in _VARIABLES}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return re.sub(r"(://[^:/@\s]*:)[^@\s]+@", r"\1***@", text)


def read_text(path: Path) -> str:
    """Read a file that a user wrote."""
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
