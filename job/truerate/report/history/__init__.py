"""What the report shows, read from the output. Start with `history.py`."""
