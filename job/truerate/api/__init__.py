"""The public functions, one for each command. They compose the rooms below."""
