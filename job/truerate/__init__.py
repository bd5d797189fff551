"""Nightly batch scoring with calibrated probabilities, and monitoring of predicted against actual.

Each name loads on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from truerate.errors import DataError, InputError, ModelError, SettingsError, TruerateError

if TYPE_CHECKING:
    from truerate.api.bundles import calibrate, compare, evaluate, train
    from truerate.api.challenging import compare_version
    from truerate.api.frames import Model, load
    from truerate.api.importing import import_model
    from truerate.api.insight import explain, explain_row, query
    from truerate.api.nights import monitor, recalibrate, run, status
    from truerate.api.pruning import prune
    from truerate.api.reporting import write_report
    from truerate.api.scoring import score
    from truerate.api.starters import demo, init
    from truerate.api.versions import models, promote
    from truerate.settings import Settings

_HOMES = {
    "api.bundles": ("calibrate", "compare", "evaluate", "train"),
    "api.challenging": ("compare_version",),
    "api.importing": ("import_model",),
    "api.frames": ("Model", "load"),
    "api.insight": ("explain", "explain_row", "query"),
    "api.reporting": ("write_report",),
    "api.nights": ("monitor", "recalibrate", "run", "status"),
    "api.pruning": ("prune",),
    "api.scoring": ("score",),
    "api.starters": ("demo", "init"),
    "api.versions": ("models", "promote"),
    "settings": ("Settings",),
}

__all__ = [
    "DataError", "InputError", "Model", "ModelError", "Settings", "SettingsError", "TruerateError",
    "calibrate", "compare", "compare_version", "demo", "evaluate", "explain", "explain_row",
    "import_model", "init", "load", "models", "monitor", "promote", "prune", "query", "recalibrate",
    "run", "score", "status", "train", "write_report",
]  # fmt: skip

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"truerate.{home}"), name)
        raise AttributeError(f"module 'truerate' has no attribute {name!r}")
