"""The saved versions."""

from dataclasses import dataclass
from datetime import datetime

from truerate.api.context import Config, settings_of
from truerate.bundle.store import Store
from truerate.calibration.calibrators import method_name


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


def models(config: Config = None) -> list[Version]:
    """List the versions, oldest first."""
    store = Store(settings_of(config))
    current = store.current()
    return [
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
        )
        for name, manifest in store.versions().items()
    ]


def promote(version: str, config: Config = None) -> str:
    """Make a version current, once it has passed its probes here. Returns its whole name."""
    return Store(settings_of(config)).promote(version)
