"""The columns that are copied to the scores: the id, the segments, and `monitored`."""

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


def key_columns(settings: Settings) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the id and the segment columns."""
    ids = tuple(name for name in dict.fromkeys(settings.id) if not is_among(name, ["score_date"]))
    if not ids:
        raise SettingsError('Set id to the columns that identify a row, such as id = ["user_id"].')
    for name in (*ids, *settings.segments, *filter(None, [settings.monitored])):
        if name.lower() in (*_RESERVED, "score_date"):
            raise SettingsError(f"{name} cannot be copied to the scores. Rename it in the query.")
    return ids, tuple(dict.fromkeys(settings.segments))
