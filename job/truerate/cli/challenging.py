"""`compare`."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

import truerate
from truerate.cli.common import Config, command, settings
from truerate.cli.nights import AsOf, End, Output, Start
from truerate.cli.printing import say
from truerate.report.formats import segment_value
from truerate.report.tables import Table
from truerate.report.terminal import print_table

if TYPE_CHECKING:
    from truerate.challenging.comparing import VersionComparison

MOST_GROUPS = 40  # classes and segment values, in a table for the eye; JSON has them all


def _show(result: VersionComparison) -> None:
    from truerate.challenging.comparing import counted_dates

    say(
        f"{result.version} against {', '.join(result.published_versions)}, on {result.n_rows:,} "
        f"rows from {result.first_date} to {result.last_date}."
    )
    if result.dates_left_out:
        say(f"Left out: {counted_dates(result.dates_left_out)}.")
    if result.n_only_published or result.n_only_challenger:
        say(
            f"Left out: {result.n_only_published:,} rows that have only a published score, and "
            f"{result.n_only_challenger:,} that have only a shadow score."
        )
    if result.dates_not_judged:
        say(f"Compared without labels: {counted_dates(result.dates_not_judged)}.")
    say("")
    header = ("class", "published", "challenger")
    differences = ("mean absolute difference", "correlation", "top decile overlap")
    print_table(
        Table("Probabilities", (*header, *differences), list(map(astuple, result.agreement)))
    )
    shares = [
        ("(uncertain)" if each.class_name is None else each.class_name, *astuple(each)[1:])
        for each in result.class_shares
    ]
    print_table(Table(f"Assigned classes: {result.changed_share:.1%} differ", header, shares))
    if result.log_loss:
        _show_performance(result)
        say(
            f"Log loss: {result.log_loss.published:.4f} published, "
            f"{result.log_loss.challenger:.4f} for {result.version}."
        )
    say(f"Verdict: {result.verdict}. {result.reason}")


def _show_performance(result: VersionComparison) -> None:
    groups = sorted(result.performance, key=lambda each: each.segment is not None)
    rows: list[tuple[object, ...]] = []
    for each in groups[:MOST_GROUPS]:
        where = f"{each.segment} = {segment_value(each.segment_value)}" if each.segment else "all"
        facts = (each.class_name, where, each.n_labelled, each.actual_rate)
        rows.append((*facts, "published", *astuple(each.published)))
        rows.append((*[None] * len(facts), "challenger", *astuple(each.challenger)))
    header = ("class", "rows", "n", "actual", "", "predicted", "log loss", "Brier", "ECE", "AUC")
    print_table(Table(f"On {result.n_labelled:,} labelled rows", (*header, "lift"), rows))
    if len(groups) > MOST_GROUPS:
        say(f"These are {MOST_GROUPS} of {len(groups):,} groups. --json prints all.")


@command(_show)
def compare(
    version: Annotated[str, typer.Argument(help="The challenger, such as v3.")],
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    output: Output = None,
    config: Config = None,
) -> object:
    """Compare a version with the published scores, on the same rows.

    Example: truerate compare v3 --from 2024-03-01
    """
    chosen = settings(config, output=output)
    return truerate.compare_version(version, chosen, start=start, end=end, as_of=as_of)


COMMANDS = (compare,)
