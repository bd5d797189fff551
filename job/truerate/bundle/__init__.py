"""The saved artifact: its feature contract, model readers, versions, and the scoring function."""
