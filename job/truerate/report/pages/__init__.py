"""The HTML pages. Each is one file, with its scripts inside, and makes no request."""
