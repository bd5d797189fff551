"""The columns that are copied to the scores: the id, the segments, `monitored` and `keep`."""

import re

from truerate.columns.names import is_among
from truerate.errors import SettingsError
from truerate.settings import Settings

_RESERVED = (
    "probability",
    "margin",
    "predicted_class",
    "model_version",
    "run_id",
    "label",
    "matched",
    "is_compared",
)
_OF_A_CLASS_OR_REASON = re.compile(r"(probability|margin)_.+|reason_\d+(_shap)?", re.IGNORECASE)


def key_columns(settings: Settings) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the id and the segment columns."""
    ids = tuple(name for name in dict.fromkeys(settings.id) if not is_among(name, ["score_date"]))
    if not ids:
        raise SettingsError('Set id to the columns that identify a row, such as id = ["user_id"].')
    for name in (*ids, *settings.segments, *filter(None, [settings.monitored])):
        if name.lower() in (*_RESERVED, "score_date"):
            raise SettingsError(f"{name} cannot be copied to the scores. Rename it in the query.")
    kept_columns(settings)
    return ids, tuple(dict.fromkeys(settings.segments))


def kept_columns(settings: Settings) -> tuple[str, ...]:
    """Return the columns of `keep` that no other setting copies already."""
    copied = [*settings.id, *settings.segments, *filter(None, [settings.monitored])]
    kept: list[str] = []
    for name in settings.keep:
        if is_among(name, copied + kept):
            continue
        if name.lower() in (*_RESERVED, "score_date") or _OF_A_CLASS_OR_REASON.fullmatch(name):
            raise SettingsError(
                f"keep has {name}, a name that the scores reserve. Rename it in the query."
            )
        kept.append(name)
    return tuple(kept)
