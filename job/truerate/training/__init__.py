"""Splits, fitting and tuning, and judging the result."""
