"""Alerts: which dates to judge, the rule that judges them, and the episodes that result.

`judging.py` calls each kind of alert: `rate.py` and `ranking.py`. A kind says what its gap is, and
how to put it in words. The rest is shared. `recent_sums.py` gathers the dates, `rule.py` judges
them with the pure statistics of `noise.py` and `cadence.py`, `events.py` turns verdicts into
events, and `episodes.py` keeps those.
"""
