"""The ranking alert: its statistic against scikit-learn, and its episodes through whole nights."""

import shutil

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.projects import Project, classifier, customers, day
from truerate.monitoring.alerts.ranking import ranking_gap, ranking_sums
from truerate.warehouse.output.output import Output

LOG_ODDS = np.linspace(0, -3.6, 10)


def gap_of(predicted, actual, n=1000):
    ones = np.ones_like(actual)
    deciles = n * np.stack([ones, ones * predicted, ones * predicted * (1 - predicted), actual])
    return ranking_gap(ranking_sums(deciles))


def auc(rates):
    scores = np.tile(LOG_ODDS, 2)
    return roc_auc_score(np.repeat([1, 0], 10), scores, sample_weight=[*rates, *(1 - rates)])


def test_the_gap_is_the_share_of_the_claimed_auc_above_a_half_that_is_lost():
    predicted = expit(LOG_ODDS)
    actual = np.array([0.3, 0.35, 0.2, 0.2, 0.1, 0.15, 0.1, 0.1, 0.1, 0.05])
    actual *= predicted.sum() / actual.sum()

    gap, _ = gap_of(predicted, actual)

    assert gap == pytest.approx((auc(actual) - 0.5) / (auc(predicted) - 0.5) - 1, abs=1e-4)
    assert gap_of(predicted, np.full(10, 0.2))[0] == pytest.approx(-1)


@pytest.mark.parametrize("shift", [-4, 0, 0.5, 4])
def test_a_shift_in_the_rate_leaves_no_gap(shift):
    assert gap_of(expit(LOG_ODDS), expit(LOG_ODDS + shift))[0] == pytest.approx(0, abs=1e-4)


def test_the_sampling_variance_is_that_of_simulated_dates():
    rates = np.random.default_rng(0).binomial(500, expit(LOG_ODDS), (4000, 10)) / 500

    gap, variance = gap_of(expit(LOG_ODDS), rates, n=500)

    assert variance.mean() == pytest.approx(gap.var(), rel=0.08)


@pytest.mark.parametrize(
    ("predicted", "actual"), [(expit(LOG_ODDS), 0.0), (expit(LOG_ODDS), 1.0), (0.2, 0.2), (0, 0.2)]
)
def test_a_date_with_one_outcome_for_all_or_one_score_for_all_says_nothing(predicted, actual):
    gap, variance = gap_of(predicted, np.full(10, actual))

    assert abs(gap) / np.sqrt(variance) < 0.01
    assert variance > 100


def frames(pattern, n_classes=2):
    """Read one letter a date: on x the labels are shuffled, which keeps their mean."""
    made = [customers(1000, n, n_classes=n_classes) for n in range(len(pattern))]
    return [
        frame.assign(label=np.roll(frame.label, 1)) if letter == "x" else frame
        for frame, letter in zip(made, pattern, strict=True)
    ]


def events(project):
    columns = "score_date, event, class, window_start, message"
    return project.sql(f"select {columns} from ranking_alerts order by all").rows()


@pytest.mark.parametrize(("n_classes", "names"), [(2, {"1"}), (3, {"0", "2"})])
def test_a_lost_ranking_opens_at_a_steady_mean_and_is_no_rate_alert(watched, n_classes, names):
    watched.write_days(frames(".......x", n_classes)).adopt(classifier(n_classes))

    result = watched.backfill(8).monitored

    assert result.events == result.open_alerts
    assert {(each["kind"], each["score_date"]) for each in result.events} == {("ranking", day(7))}
    assert names <= {each["class"] for each in result.events}
    assert watched.sql("from alerts").is_empty()
    assert set(watched.overall()["status"]) == {"ok"}


def test_the_message_sets_the_top_tenth_against_the_rest(watched):
    (event,) = watched.write_days(frames("...x")).backfill(4).monitored.events

    top, rest = watched.sql(
        f"select avg(predicted_mean), avg(actual_rate) from deciles where score_date = '{day(3)}'"
        " group by decile > 1 order by decile > 1"
    ).rows()
    assert (event["predicted_mean"], event["actual_rate"]) == pytest.approx(top)
    assert event["message"] == (
        "The model tells class 1 apart worse than its scores claim: for the top tenth of rows it "
        f"predicted {top[0]:.1%} and {top[1]:.1%} happened, and for the rest it predicted "
        f"{rest[0]:.1%} and {rest[1]:.1%} happened, on 2024-03-04."
    )


def test_an_episode_clears_alike_whether_replayed_or_run_nightly(watched, tmp_path):
    replayed = watched.write_days(frames("...xx........")).backfill(13).monitored
    nightly = Project(tmp_path, watched.options | {"output": "nightly"})

    for n in range(13):
        nightly.run(day(n), as_of=day(n + 1))

    assert [each[1] for each in events(watched)] == ["opened", "cleared"]
    assert events(nightly) == events(watched)
    assert not replayed.open_alerts


@pytest.mark.parametrize("table", ["ranking_alerts", "monitoring", "deciles"])
def test_the_next_run_repairs_a_crash_before_any_write(watched, monkeypatch, table):
    watched.write_days(frames("...xx"))
    write = Output._write

    def crash(self, name, when, *rest):
        if (name, when) == (table, day(3)):
            raise KeyboardInterrupt
        write(self, name, when, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "_write", crash)
        watched.backfill(5)

    assert len(watched.monitor(day(5)).open_alerts) == 1
    assert [each[:2] for each in events(watched)] == [(day(3), "opened")]
    assert len(watched.sql("from deciles")) == 50


def test_dates_without_deciles_are_passed_over(watched):
    watched.write_days(frames("...x")).backfill(3)
    shutil.rmtree(watched.folder / "output/deciles")
    assert not watched.write_days(frames("x..x")).monitor(day(3), date=day(0)).events

    watched.run(day(3), as_of=day(4))

    assert [each[:2] for each in events(watched)] == [(day(3), "opened")]


def test_a_date_that_is_labelled_in_one_segment_only_is_passed_over(watched):
    *calm, lost = frames("...x")
    lost["label"] = lost.label.where(lost.region == "north").astype("Int64")
    watched.set(segments=["region"], min_coverage=0.9).write_days([*calm, lost]).backfill(4)

    assert events(watched) == []
    assert watched.sql("from deciles")["score_date"].max() == day(2)
