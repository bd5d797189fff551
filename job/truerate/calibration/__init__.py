"""Calibrators, decision rules and metrics: pure functions of arrays."""
