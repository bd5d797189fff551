"""The nightly commands."""

from typing import Annotated, Any

import typer

import truerate
from truerate.cli import printing
from truerate.cli.common import (
    Config,
    MethodOption,
    Promote,
    Version,
    command,
    option,
    settings,
)
from truerate.cli.startup import start_lean

Date = Annotated[str | None, option("The date, as 2024-12-31. [default: today]", metavar="DATE")]
Start = Annotated[str | None, option("The first date of a range.", "--from", metavar="DATE")]
End = Annotated[str | None, option("Its last date. [default: today]", "--to", metavar="DATE")]
AsOf = Annotated[
    str | None, option("The date up to which outcomes are known. [default: today]", metavar="DATE")
]
Replace = Annotated[
    bool, option("Score dates again, even if that loses scores that they have.", "--replace")
]
FailOnAlert = Annotated[
    bool,
    option("Exit with 3 if the rate, the ranking or the labels need attention.", "--fail-on-alert"),
]
Scheduler = Annotated[str | None, option("Score on this Dask cluster.", metavar="ADDRESS")]
Output = Annotated[str | None, option("Where the tables go.", metavar="PLACE")]
Threads = Annotated[int | None, option("Threads. [default: the processors allowed]", metavar="N")]
ChunkRows = Annotated[int | None, option("Rows scored at once. It changes no result.", metavar="N")]


def _has_alert(result: Any, arguments: dict[str, Any]) -> bool:
    if not arguments["fail_on_alert"] or arguments.get("dry_run"):
        return False
    return bool(getattr(result, "monitored", result).health.has_alert)


@command(printing.run, needs_attention=_has_alert)
def run(
    date: Date = None,
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    model: Version = None,
    replace: Replace = False,
    dry_run: Annotated[
        bool, option("Read, score and check, but write and post nothing.", "--dry-run")
    ] = False,
    fail_on_alert: FailOnAlert = False,
    scheduler: Scheduler = None,
    output: Output = None,
    threads: Threads = None,
    chunk_rows: ChunkRows = None,
    config: Config = None,
) -> object:
    """Score, then monitor. The nightly command.

    Example: truerate run --date 2013-09-10
    """
    start_lean()
    chosen = settings(
        config, scheduler=scheduler, output=output, threads=threads, chunk_rows=chunk_rows
    )
    return truerate.run(
        chosen,
        date=date,
        start=start,
        end=end,
        as_of=as_of,
        model=model,
        replace=replace,
        dry_run=dry_run,
    )


@command(printing.scored)
def score(
    date: Date = None,
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    model: Version = None,
    shadow: Annotated[
        str | None, option("Score with this version, into shadow_scores only.", metavar="VERSION")
    ] = None,
    replace: Replace = False,
    scheduler: Scheduler = None,
    output: Output = None,
    threads: Threads = None,
    chunk_rows: ChunkRows = None,
    config: Config = None,
) -> object:
    """Score dates and publish them.

    Example: truerate score --from 2013-05-01 --to 2013-05-31
    """
    start_lean()
    chosen = settings(
        config, scheduler=scheduler, output=output, threads=threads, chunk_rows=chunk_rows
    )
    return truerate.score(
        chosen,
        date=date,
        start=start,
        end=end,
        as_of=as_of,
        model=model,
        replace=replace,
        shadow=shadow,
    )


@command(printing.monitored, needs_attention=_has_alert)
def monitor(
    date: Date = None,
    start: Start = None,
    end: End = None,
    as_of: AsOf = None,
    replace: Annotated[
        bool, option("Accept that a date lost most of its labels.", "--replace")
    ] = False,
    fail_on_alert: FailOnAlert = False,
    output: Output = None,
    threads: Threads = None,
    config: Config = None,
) -> object:
    """Compare predicted with actual, and raise alerts.

    It visits the dates that are still open, and any that you give. Example: truerate monitor
    """
    start_lean()
    chosen = settings(config, output=output, threads=threads)
    return truerate.monitor(chosen, date=date, start=start, end=end, as_of=as_of, replace=replace)


def _without_keys(health: Any) -> object:
    findings = [{"kind": each.kind, "message": each.message} for each in health.findings]
    return vars(health) | {"findings": findings}


@command(printing.health, _without_keys, lambda health, _: health.state == "attention")
def status(as_of: AsOf = None, output: Output = None, config: Config = None) -> object:
    """Say whether the job is well. Exits with 3 if it needs attention.

    Example: truerate status
    """
    start_lean()
    return truerate.status(settings(config, output=output), as_of=as_of)


@command(printing.recalibration)
def recalibrate(
    method: MethodOption = None,
    days: Annotated[int, typer.Option(help="Labelled dates to fit on.", min=1)] = 14,
    as_of: AsOf = None,
    promote: Promote = False,
    output: Output = None,
    config: Config = None,
) -> object:
    """Refit the calibrator from stored margins and labels.

    Without --method only the intercept moves. Example: truerate recalibrate --promote
    """
    start_lean()
    chosen = settings(config, output=output)
    return truerate.recalibrate(chosen, method=method, days=days, as_of=as_of, promote=promote)


COMMANDS = run, score, monitor, status, recalibrate
