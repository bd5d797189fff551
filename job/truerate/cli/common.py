"""What all commands share: options, logging, progress, and printing a result."""

import inspect
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from truerate import progress
from truerate.cli.ending import STOPPED
from truerate.cli.logs import log_lines
from truerate.errors import SettingsError, TruerateError

if TYPE_CHECKING:
    from truerate.settings import Settings

log = logging.getLogger("truerate")

PROGRESS_SECONDS = 30  # between lines, where there is no terminal to draw a bar on


def option(help_: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help_, metavar=metavar, show_default=False)


Config = Annotated[Path | None, option("The settings file. [default: truerate.toml]", "--config")]
Json = Annotated[bool, option("Print one JSON result, and log JSON lines.", "--json")]
Version = Annotated[
    str | None, option("A version, such as v3, or `current`.", "--model", metavar="VERSION")
]
MethodOption = Annotated[
    Literal["auto", "platt", "beta", "isotonic", "temperature", "matrix", "none"] | None,
    option("The calibrator to fit."),
]
Promote = Annotated[bool, option("Make the new version current.", "--promote")]
Data = Annotated[
    str | None, option("A query or data file with the features and `label`.", metavar="FILE")
]


def settings(config: Path | None, **options: Any) -> Settings:
    from truerate.settings import Settings

    loaded = Settings.load(config, **options)
    log_lines.secrets = loaded.secrets()
    return loaded


def names(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def pairs(given: list[str] | None) -> dict[str, str]:
    if not all("=" in each for each in given or ()):
        raise SettingsError("Write each --param as NAME=VALUE.")
    return dict(each.partition("=")[::2] for each in given or ())


def command(
    show: Callable[[Any], None],
    as_data: Callable[[Any], object] = lambda result: result,
    needs_attention: Callable[[Any, dict[str, Any]], bool] = lambda result, arguments: False,
) -> Callable[[Callable[..., object]], Callable[..., None]]:
    """Make a command of a function that returns a result. It gains `--json`, or else `show`s.

    It exits with 3 if the result `needs_attention`.
    """

    def decorate(function: Callable[..., object]) -> Callable[..., None]:
        @wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            _set_up(as_json)
            try:
                result: Any = function(**arguments)
            except KeyboardInterrupt:
                raise TruerateError(STOPPED) from None
            _print_json(as_data(result)) if as_json else show(result)
            if needs_attention(result, arguments):
                raise typer.Exit(3)

        signature = inspect.signature(function)
        flag = inspect.Parameter(
            "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json
        )
        vars(run)["__signature__"] = signature.replace(
            parameters=[*signature.parameters.values(), flag]
        )
        run.__annotations__ = {**function.__annotations__, "as_json": Json}
        return run

    return decorate


def _print_json(result: object) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null", bytes_mode="hex", fallback=str).decode())


def _set_up(as_json: bool) -> None:
    log_lines.as_json, log.handlers = as_json, [log_lines]
    log.setLevel(logging.INFO)
    progress.display.set(_bar if sys.stderr.isatty() and not as_json else _occasional_lines)


@contextmanager
def _occasional_lines(description: str, total: int | None) -> Iterator[progress.Advance]:
    done, said_at = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, said_at
        done += amount
        if time.monotonic() - said_at > PROGRESS_SECONDS:
            log.info("%s: %s%s", description, f"{done:,}", f" of {total:,}" if total else "")
            said_at = time.monotonic()

    yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    """Draw the outermost task. Those inside it come and go too quickly to read."""
    from rich import progress as bars
    from rich.console import Console

    columns = (
        "{task.description}",
        bars.BarColumn(),
        "{task.completed:,.0f}",
        bars.TimeElapsedColumn(),
    )
    outer = progress.display.set(None)
    try:
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda amount: bar.advance(task, amount)
    finally:
        progress.display.reset(outer)
