"""`compare`."""

COMMANDS = ()
