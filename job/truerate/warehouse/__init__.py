"""Sources in, destinations out. This room knows Arrow and SQL, and nothing of models."""
