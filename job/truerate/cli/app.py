"""The program: its commands, and how it ends."""

import gc
import logging
import signal
import sys
import traceback

import typer

from truerate.cli import insight, models, nights
from truerate.errors import TruerateError
from truerate.secrets import redact

app = typer.Typer(
    help="Nightly batch scoring with calibrated probabilities. To see it work: truerate demo",
    epilog="Exit codes: 0 done; 1 failed, and a retry may help; 2 the settings, model or data "
    "are wrong; 3 an alert is open (with --fail-on-alert).",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (*models.COMMANDS, *nights.COMMANDS, *insight.COMMANDS):
    app.command(command.__name__.rstrip("_"))(command)


def _stop(*_: object) -> None:
    """End as on Ctrl-C, which passes every handler of errors while each `finally` cleans up."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the cleaning short
    raise KeyboardInterrupt


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    try:
        app(prog_name="truerate")
    except TruerateError as error:
        _fail(str(error), error.exit_code)
    except Exception:
        _fail(f"This is a fault in truerate.\n{traceback.format_exc()}", 1)
    finally:
        gc.freeze()  # nor is there any point in looking for it on the way out


def _fail(message: str, code: int) -> None:
    logging.getLogger("truerate").error("%s", redact(message))
    sys.exit(code)
