"""Predicted against actual: labels, the daily tables, alerts and recalibration."""
