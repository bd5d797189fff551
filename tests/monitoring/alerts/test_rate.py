"""From rows of `monitoring` to events, with gaps that are exact."""

from dataclasses import dataclass
from datetime import date, timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest
from scipy.special import expit

from tests.projects import DAY, day
from truerate.columns.classes import Classes
from truerate.monitoring.alerts import events as event_making
from truerate.monitoring.alerts.episodes import Episodes
from truerate.monitoring.alerts.rate import rate_alert
from truerate.monitoring.figures import Series

N = 10**9
QUIET = [0.0] * 130
# After quiet days, one day opens at a gap of 0.200 alone, and at 0.234 among 100 series.
OVERALL = Series("m", "1", None, None)


@dataclass
class ExactEvidence:
    """Stands for `Evidence`: series that predict a half, and their gaps by day, or None."""

    gaps: dict[Series, list]
    due: list[date]
    details: SimpleNamespace

    def look_back(self, last):
        return max(DAY, last - timedelta(127))

    def rows(self, first, last):
        for n in range((first - DAY).days, (last - DAY).days + 1):
            rows = [
                {
                    "class": series.class_name,
                    "segment": series.segment,
                    "segment_value": series.segment_value,
                    "n_labelled": N,
                    "predicted_mean_labelled": 0.5,
                    "predicted_variance": 0.25,
                    "actual_rate": expit(gaps[n]),
                }
                for series, gaps in self.gaps.items()
                if gaps[n] is not None
            ]
            yield day(n), pa.Table.from_pylist(rows)


def events_of(gaps, *, due=(130,), earlier=(), reference_days=(), classes=(0, 1)):
    calm = {day(-1 - n): ((N, N / 2, N / 4, N / 2),) for n in reference_days}
    details = SimpleNamespace(model_id="m", classes=Classes(classes), reference_days=calm)
    evidence = ExactEvidence(gaps, [day(n) for n in due], details)
    latest = Episodes(earlier).latest()
    alert = rate_alert(evidence, tolerance=0.1, horizon_days=1)
    return event_making.new_events(alert, evidence, latest, as_of=day(200), notify=False)


def shop(value):
    return Series("m", "1", "shop", value)


def test_events_say_what_happened_over_the_days_that_decided():
    opened, cleared = events_of({OVERALL: [*QUIET, -1, *[0] * 7]}, due=range(130, 138))

    assert opened.message == (
        "The model overestimates class 1: it predicted 50.0% and 26.9% happened, on 2024-07-09."
    )
    assert cleared.message == (
        "The model no longer overestimates class 1: it predicted 50.0% and 50.0% happened, "
        "from 2024-07-10 to 2024-07-16."
    )
    assert [(each.sequence, each.window_days) for each in (opened, cleared)] == [(1, 1), (2, 7)]


def test_a_reversal_is_a_clearing_and_then_an_opening():
    events = events_of({OVERALL: [*QUIET, 3, -1]}, due=[130, 131])

    assert [(event.sequence, event.change, event.direction) for event in events] == [
        (1, "opened", "underestimates"),
        (2, "cleared", "underestimates"),
        (3, "opened", "overestimates"),
    ]


@pytest.mark.parametrize("series_at_once", [7, 256])
def test_segments_share_one_budget_and_overall_series_another(monkeypatch, series_at_once):
    monkeypatch.setattr(event_making, "SERIES_AT_ONCE", series_at_once)
    gaps = {shop(str(n)): [*QUIET, 0.22] for n in range(98)}
    gaps |= {shop(None): [*QUIET, 0.25], shop(""): [*QUIET, 0], OVERALL: [*QUIET, 0.21]}

    assert [event.series for event in events_of(gaps)] == [OVERALL, shop(None)]


def test_a_series_without_rows_today_is_neither_judged_nor_counted():
    gaps = {shop(str(n)): [*[5] * 130, None] for n in range(99)} | {shop("a"): [*QUIET, 0.21]}

    assert [event.series for event in events_of(gaps)] == [shop("a")]


def test_reference_days_serve_the_overall_series_only():
    gaps = {OVERALL: [0.3], shop("a"): [0.3]}

    assert not events_of(gaps, due=[0])
    monthly = range(0, 1080, 30)
    assert [e.series for e in events_of(gaps, due=[0], reference_days=monthly)] == [OVERALL]
    assert [e.series for e in events_of(gaps, due=[0], reference_days=range(60))] == [OVERALL]


def test_no_window_starts_before_the_first_evidence():
    events = events_of({OVERALL: [0.13] * 40}, due=[39])

    assert [(event.window_start, event.window_days) for event in events] == [(DAY, 40)]


def test_an_episode_clears_over_the_long_window_that_opened_it():
    gaps = {OVERALL: [*[0.12] * 131, *[0] * 20]}

    opened, cleared = events_of(gaps, due=range(130, 151))

    # The mean of 56 days falls under ln 1.1 once 12 of them are 0.
    assert (opened.window_days, cleared.window_days, cleared.score_date) == (56, 56, day(142))


def test_judging_again_after_a_crash_repeats_no_event():
    gaps, due = {OVERALL: [*QUIET, 3, 3, -9, *[0] * 9]}, range(130, 142)

    recorded = events_of(gaps, due=due)

    assert len(recorded) == 4
    assert events_of(gaps, due=due, earlier=recorded) == []


def test_a_date_before_a_series_last_event_changes_nothing():
    (opened,) = events_of({OVERALL: [*QUIET, *[0.3] * 7]}, due=[136])
    assert opened.window_start < day(135)

    assert events_of({OVERALL: [*QUIET, *[0] * 7]}, due=[135], earlier=[opened]) == []


def test_only_the_days_since_the_last_event_count():
    opened, cleared = events_of({OVERALL: [*QUIET, 0.3, 0, 0, 0]}, due=range(130, 134))
    assert (cleared.window_start, cleared.score_date) == (opened.score_date, day(133))

    assert len(events_of({OVERALL: [*QUIET, 2, 2, 2, *[0] * 20]}, due=range(130, 153))) == 2
