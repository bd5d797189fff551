"""Commands on the saved versions, and on what they leave in the output."""

import truerate
from truerate.cli import printing
from truerate.cli.common import Config, command, settings


@command(printing.versions)
def models(config: Config = None) -> object:
    """List the versions."""
    return truerate.models(settings(config))


@command(lambda result: printing.say(f"{result['current']} is current."))
def promote(version: str, config: Config = None) -> object:
    """Make a version current. This is also the way back.

    Example: truerate promote v2
    """
    return {"current": truerate.promote(version, settings(config))}


COMMANDS = models, promote
