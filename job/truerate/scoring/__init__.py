"""One night: read, check, score and publish, tallying feature drift on the way."""
