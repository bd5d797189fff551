"""Delete old scores."""

from datetime import date

from truerate.api.context import Config, as_date, settings_of
from truerate.errors import SettingsError
from truerate.monitoring.pruning import Pruning, carry_out, plan_pruning
from truerate.project import open_project


def prune(config: Config = None, *, before: date | str, delete: bool = False) -> Pruning:
    """List the settled dates before `before`. With `delete`, delete their scores and shadow scores.

    Monitoring stays.
    """
    if not before:
        raise SettingsError("Give the first date to keep, such as --before 2024-12-31.")
    settings = settings_of(config)
    with open_project(settings) as project:
        plan = plan_pruning(project.output, as_date(before, date.min))
    return prune_as_planned(plan, settings) if delete else plan


def prune_as_planned(plan: Pruning, config: Config = None) -> Pruning:
    """Delete no more than an earlier call of `prune` listed."""
    with open_project(settings_of(config)) as project:
        return carry_out(project.output, plan)
