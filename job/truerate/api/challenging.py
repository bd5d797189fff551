"""`compare`: a version against the published scores."""

from truerate.api.context import Config, Day, as_date, settings_of
from truerate.challenging.comparing import VersionComparison, compare_with_published
from truerate.project import open_project


def compare_version(
    version: str, config: Config = None, *, start: Day = None, end: Day = None, as_of: Day = None
) -> VersionComparison:
    """Compare a version with the published scores, on the same rows. It writes nothing.

    The version needs shadow scores, unless it differs only in its calibrator or rule. Without
    `start`, the latest dates are taken. `as_of` is the date up to which outcomes are known.
    """
    settings = settings_of(config)
    known = as_date(as_of, settings.today())
    first, last = (as_date(day, known) if day else None for day in (start, end))
    with open_project(settings) as project:
        return compare_with_published(project, version, known, start=first, end=last)
