"""The errors that truerate raises on purpose, each with its exit code."""

from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from types import ModuleType


class TruerateError(Exception):
    """The run failed, and a retry may help."""

    exit_code = 1


class WarehouseError(TruerateError):
    """A server, a lock or a disk got in the way."""


class InputError(TruerateError):
    """Something that the user gave is wrong, so a retry won't help."""

    exit_code = 2


class SettingsError(InputError):
    """A setting or an option is wrong."""


class ModelError(InputError):
    """A model file or a bundle cannot be used."""


class DataError(InputError):
    """Features or labels cannot be used."""


class NoRows(DataError):
    """A date has nothing to read. In a range of dates, that is ordinary."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Return the first few items, for a message.

    >>> listing("abc", most=2)
    'a, b, ...'
    """
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SettingsError(
            f"This needs the {extra} extra ({error}). "
            f"In a clone of truerate, run: pip install '.[{extra}]'"
        ) from error
