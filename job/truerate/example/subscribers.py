"""Simulated subscribers, who join every day and may cancel. No real person is behind any row.

Each has a steady daily chance of cancelling, set by their plan and habits. From `PRICE_RISE` on,
every chance is `SHIFT` times what it was, and no feature shows it.
"""

from datetime import date

import numpy as np
import pyarrow as pa

OPENED, PRICE_RISE, CLOSED = date(2021, 1, 1), date(2025, 5, 6), date(2025, 12, 31)
SHIFT = 1.65  # about 0.5 in log-odds
JOINING_DAILY = 25
USUAL_HAZARD = 0.002  # cancellations a day, for each typical subscriber


def simulate(seed: int = 0) -> pa.Table:
    """Return a row for each customer, with the dates on which they joined and cancelled."""
    rng, n_days = np.random.default_rng(seed), (CLOSED - OPENED).days
    joined = np.sort(rng.integers(0, n_days, JOINING_DAILY * n_days))  # in days since OPENED
    n = len(joined)
    plan = rng.choice(["monthly", "yearly"], n, p=[0.7, 0.3])
    channel = rng.choice(["search", "advert", "referral"], n)
    hours, tickets = rng.gamma(2, 2.5, n).round(1), rng.poisson(0.6, n)
    risk = 0.8 * (plan == "monthly") + 0.4 * (channel == "advert") - 0.15 * hours + 0.35 * tickets

    # A steady hazard gives an exponential stay. What is left of it at the rise passes faster.
    stay = rng.exponential(1 / (USUAL_HAZARD * np.exp(risk)))
    before_rise = np.clip((PRICE_RISE - OPENED).days - 1 - joined, 0, stay)
    cancelled = joined + np.ceil(before_rise + (stay - before_rise) / SHIFT).astype(np.int64)
    opened, one_day = np.datetime64(OPENED), np.timedelta64(1, "D")
    return pa.table(
        {
            "customer_id": np.arange(n),
            "plan": plan,
            "channel": channel,
            "weekly_hours": hours,
            "support_tickets": tickets,
            "joined": opened + joined * one_day,
            "cancelled": pa.array(opened + cancelled * one_day, mask=cancelled > n_days),
        }
    )
