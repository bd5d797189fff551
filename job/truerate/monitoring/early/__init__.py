"""What the events so far say of dates whose horizon has not ended.

The statistics are pure, and best read in this order: `triangle.py`, `timing.py`, `pace.py`,
`estimates.py`. `night.py` is the step of a night that feeds them, from `counting.py`.

A constant that is marked *empirical* was chosen with `benchmarks/estimates.py`.
"""
