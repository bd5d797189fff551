"""Crashes between writes, and runs that overlap."""

import shutil

import pytest

import truerate
from tests.monitoring.histories import SHIFTS, days, episodes
from tests.projects import DAY, day
from truerate.warehouse.output.output import Output


@pytest.mark.parametrize(
    "table", ["alerts", "monitoring", "reliability", "deciles", "feature_drift", "scores"]
)
def test_the_next_run_repairs_a_crash_before_any_write(watched, monkeypatch, table):
    watched.write_days(days(SHIFTS[:8]))
    write = Output._write

    def crash(self, name, when, *rest):
        if (name, when) == (table, day(6)):
            raise KeyboardInterrupt
        write(self, name, when, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "_write", crash)
        watched.backfill(8)
    watched.backfill(8)

    assert [each[:2] for each in episodes(watched)] == [(day(6), "opened")]
    assert watched.overall()["status"].to_list() == ["ok"] * 6 + ["overestimates"] * 2
    for derived in ("reliability", "deciles", "feature_drift"):
        assert watched.sql(f"from {derived}")["score_date"].n_unique() == 8


@pytest.mark.parametrize("was_scored", [False, True])
def test_a_date_that_another_run_publishes_meanwhile_stays_open(watched, monkeypatch, was_scored):
    truerate.score(watched.settings, date=DAY)
    if not was_scored:  # as after a crash between the marker and the scores
        shutil.rmtree(watched.folder / "output/scores")
    replace = Output.replace

    def publish_first(self, table, *rest):
        if table == "open_dates":
            monkeypatch.setattr(Output, "replace", replace)
            truerate.score(watched.settings, date=DAY)
        replace(self, table, *rest)

    monkeypatch.setattr(Output, "replace", publish_first)
    watched.monitor(day(100))

    (row,) = watched.monitor(day(100)).figures
    assert row["run_id"] == watched.scores().run_id[0]
    assert watched.sql("from open_dates").is_empty()


def test_the_marker_of_an_attempt_that_never_published_is_dropped(watched):
    truerate.score(watched.settings, date=DAY)
    shutil.rmtree(watched.folder / "output/scores")

    assert not watched.monitor(day(1)).figures
    assert watched.sql("from open_dates").is_empty()


@pytest.mark.parametrize(("labels", "last_open"), [("rows.parquet", 3), (None, 90)])
def test_a_date_that_does_not_change_settles_on_time(watched, labels, last_open):
    watched.set(labels=labels, restatement_days=3).run(as_of=day(1))

    watched.monitor(day(last_open))
    assert len(watched.sql("from open_dates")) == 1
    watched.monitor(day(last_open + 1))
    assert watched.sql("from open_dates").is_empty()
