"""What every public function begins with: settings, a session, and dates."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import date, datetime
from pathlib import Path

from truerate.errors import SettingsError
from truerate.settings import Settings
from truerate.warehouse.session import Session, open_session

Config = Settings | str | Path | None  # settings, or their file; None is ./truerate.toml
Day = date | str | None


def settings_of(config: Config) -> Settings:
    return config if isinstance(config, Settings) else Settings.load(config)


@contextmanager
def project(settings: Settings) -> Iterator[Session]:
    """Work from the settings' folder. Else a path in SQL would find a namesake in the caller's."""
    with chdir(settings.folder), open_session(settings) as session:
        yield session


def as_date(value: Day, default: date) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value) if value else default
    except ValueError:
        raise SettingsError(f"{value} is not a date. Write it as 2024-12-31.") from None
