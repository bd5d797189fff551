"""One verdict on the job, and those who are told of it.

`verdict.py` computes it from the output tables, as the values in `findings.py`. `status`, the exit
codes, `webhook.py`, `metrics.py` and the report all show that same verdict.
"""
