"""The commands, gathered."""

import typer

from truerate.cli import challenging, insight, models, nights, versions

app = typer.Typer(
    help="Nightly batch scoring with calibrated probabilities. To see it work: truerate demo",
    epilog="Exit codes: 0 done; 1 failed, and a retry may help; 2 the settings, model or data "
    "are wrong; 3 the job needs attention (status, or --fail-on-alert).",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in models, versions, challenging, nights, insight:
    for command in group.COMMANDS:
        app.command(command.__name__.rstrip("_"))(command)
