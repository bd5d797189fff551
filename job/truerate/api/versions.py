"""The saved versions."""

import logging
from dataclasses import dataclass
from datetime import datetime

from truerate.api.context import Config, settings_of
from truerate.bundle.changes import Changes
from truerate.bundle.promotions import Promotion
from truerate.bundle.store import Store
from truerate.calibration.calibrators import method_name
from truerate.explaining.promotion import changes_between
from truerate.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    version: str
    is_current: bool
    made_by: str
    made_at: datetime | None
    model_id: str
    library: str
    n_features: int
    n_classes: int
    method: str
    rule: str
    origin: dict[str, str]  # where an imported model came from
    parent: str | None  # the version whose calibrator or rule was refitted to make it
    promotions: list[Promotion]  # each time that it was made current


class Promoted(str):
    """The whole name of the version that is now current."""

    changes: Changes | None = None  # None if no other version was current


def models(config: Config = None) -> list[Version]:
    """List the versions, oldest first."""
    return versions_and_history(settings_of(config))[0]


def versions_and_history(settings: Settings) -> tuple[list[Version], list[Promotion]]:
    """The history also has the promotions of versions that are gone."""
    store = Store(settings)
    current, history = store.current(), store.promotions()
    versions = [
        Version(
            name,
            name == current,
            manifest.made_by,
            manifest.made_at,
            manifest.model.id,
            manifest.model.library,
            len(manifest.features),
            len(manifest.classes),
            method_name(manifest.calibrator),
            manifest.decision.rule,
            manifest.origin,
            manifest.parent,
            [each for each in history if each.version == name],
        )
        for name, manifest in store.versions().items()
    ]
    return versions, history


def promote(version: str, config: Config = None) -> Promoted:
    """Make a version current, once it has passed its probes here.

    Returns its whole name, as a `str` whose `changes` say what that changed. They are logged too.
    """
    promoted = make_current(version, settings_of(config))
    if promoted.changes:
        log_changes(promoted.changes)
    return promoted


def make_current(version: str, settings: Settings) -> Promoted:
    """Promote first and compare afterwards, so that a slow warehouse cannot delay going back."""
    promotion = Store(settings).promote(version)
    promoted = Promoted(promotion.version)
    if promotion.previous and promotion.previous != promotion.version:
        promoted.changes = changes_between(settings, promotion.previous, promotion.version)
    return promoted


def log_changes(changes: Changes) -> None:
    for line in changes.lines():
        log.info("%s", line)
    for line in changes.warnings:
        log.warning("%s", line)
