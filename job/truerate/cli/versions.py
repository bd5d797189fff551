"""Commands on the saved versions, and on what they leave in the output."""

import sys
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

import typer

import truerate
from truerate.cli.common import Config, command, option, settings
from truerate.cli.logs import log_lines
from truerate.cli.nights import Output
from truerate.cli.printing import say
from truerate.errors import SettingsError
from truerate.report.tables import Table
from truerate.report.terminal import print_table

if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import date

    from truerate.api.versions import Promoted, Version
    from truerate.bundle.promotions import Promotion
    from truerate.monitoring.pruning import Pruning

MOST_PROMOTIONS = 20  # the latest; JSON has them all
_COLUMNS = ("version", "is_current", "made_at", "model_id", "library", "n_features", "n_classes")


@dataclass(frozen=True)
class Listing:
    versions: list[Version]
    history: list[Promotion]

    def show(self) -> None:
        if not self.versions:
            say("There are none yet.")
            return
        print_table(Table.of("", map(asdict, self.versions), (*_COLUMNS, "method", "rule")))
        say("Origins", *(f"- {each.version}: {_origin(each)}" for each in self.versions), "")
        if shown := self.history[-MOST_PROMOTIONS:]:
            count = f"{len(shown)} of {len(self.history):,}"
            print_table(Table.of(f"Promotions ({count}), in UTC", map(asdict, shown)))
        current = next((each.version for each in self.versions if each.is_current), None)
        if current and (not shown or shown[-1].version != current):
            say(f"There is no record of how {current} last became current.")


def _origin(version: Version) -> str:
    parent = f" from {version.parent}" if version.parent else ""
    source = (f"{key} {value}" for key, value in version.origin.items())
    return ", ".join([f"made by {version.made_by}{parent}", *source])


@command(Listing.show, as_data=lambda listing: listing.versions)
def models(config: Config = None) -> object:
    """List the versions, where each came from, and the promotions."""
    from truerate.api.versions import versions_and_history

    return Listing(*versions_and_history(settings(config)))


def _show_promotion(version: Promoted) -> None:
    say(f"{version} is current.")
    if changes := version.changes:
        say(*changes.lines(), *(f"WARNING: {line}" for line in changes.warnings))
        if changes.differences:
            say(f"To go back: truerate promote {changes.previous}")


@command(_show_promotion, lambda version: {"current": str(version), "changes": version.changes})
def promote(version: str, config: Config = None) -> object:
    """Make a version current, and say what that changes. This is also the way back.

    Example: truerate promote v2
    """
    from truerate.api.versions import make_current

    return make_current(version, settings(config))


def _span(days: Sequence[date]) -> str:
    return str(days[0]) if len(days) == 1 else f"{len(days):,} dates from {days[0]} to {days[-1]}"


def _rows(pruning: Pruning) -> str:
    return (
        f"{sum(each.n_scores for each in pruning.dates):,} scores and "
        f"{sum(each.n_shadow_scores for each in pruning.dates):,} shadow scores of "
        f"{_span([each.score_date for each in pruning.dates])}"
    )


def _show_plan(plan: Pruning) -> None:
    if plan.dates:
        say(f"This deletes {_rows(plan)}. Their monitoring stays.")
    for reason in dict.fromkeys(plan.kept.values()):
        days = [day for day, why in plan.kept.items() if why == reason]
        say(f"It keeps {_span(days)} ({reason}).")


def _show_pruning(done: Pruning) -> None:
    say(f"Deleted {_rows(done)}." if done.dates else f"Nothing to delete before {done.before}.")


@command(_show_pruning)
def prune(
    before: Annotated[str, option("The first date to keep.", metavar="DATE")],
    yes: Annotated[bool, option("Delete without asking.", "--yes")] = False,
    output: Output = None,
    config: Config = None,
) -> object:
    """Delete the scores and shadow scores of old, settled dates. Monitoring stays.

    Example: truerate prune --before 2024-01-01
    """
    from truerate.api.pruning import prune_as_planned

    chosen = settings(config, output=output)
    plan = truerate.prune(chosen, before=before)
    if not log_lines.as_json:
        _show_plan(plan)
    if not plan.dates:
        return plan
    can_ask = sys.stdin is not None and sys.stdin.isatty() and not log_lines.as_json
    if not yes and not (can_ask and typer.confirm("Delete them?", err=True)):
        raise SettingsError(f"Nothing was deleted. To delete {_rows(plan)}, add --yes.")
    return prune_as_planned(plan, chosen)


COMMANDS = models, promote, prune
