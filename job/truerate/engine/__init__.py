"""Trees in, margins out. This room knows arrays, and nothing of files, SQL or settings."""

from truerate.engine.forest import Forest
from truerate.engine.runner import Column, Engine

__all__ = ["Column", "Engine", "Forest"]
