"""Green means checked: each way for a job to be unwell shows in `status`, through the command."""

import json
import shutil
from datetime import date
from pathlib import Path

import lightgbm
import pandas as pd
import pytest

import truerate
from tests.monitoring.histories import days
from tests.projects import DAY, FEATURES, customers, day
from truerate import DataError, ModelError
from truerate.warehouse.output.output import Output


def status(project, as_of):
    """Return the state and the findings' kinds, once the exit code has been found to agree."""
    done = project.cli("status", "--as-of", as_of, "--json")
    verdict = json.loads(done.stdout)
    assert done.returncode == (3 if verdict["state"] == "attention" else 0)
    return verdict["state"], [finding["kind"] for finding in verdict["findings"]]


def kinds(project, as_of):
    return [each.kind for each in truerate.status(project.settings, as_of=as_of).findings]


def report(project, as_of):
    path = project.folder / "report.html"
    return truerate.write_report(project.settings, path=path, end=as_of).read_text()


@pytest.fixture
def well(watched):
    """Five nights, and the outcomes of four."""
    watched.write_days(days([0] * 20)).backfill(5, as_of=day(4))
    return watched


def test_a_job_is_waiting_until_it_has_outcomes_and_status_changes_nothing(watched):
    assert status(watched, DAY) == ("waiting", [])
    assert not (watched.folder / "output").exists()

    watched.run()
    assert "has no outcomes" in watched.cli("status", "--as-of", DAY).stdout

    watched.monitor(day(1))
    before = {path: path.stat().st_mtime_ns for path in watched.folder.glob("output/**/*")}
    assert status(watched, day(1)) == ("ok", [])
    assert {path: path.stat().st_mtime_ns for path in watched.folder.glob("output/**/*")} == before


def test_without_labels_it_is_never_ok(project):
    health = project.run(as_of=day(1)).monitored.health

    assert (health.state, health.message[:17]) == ("waiting", "No labels are set")


def test_a_dead_label_feed_fails_on_alert_after_two_days_grace(well):
    well.set(labels="labels.parquet").write_days(days([0] * 4), "labels.parquet")

    def night(n):
        return well.cli("run", "--date", day(n), "--as-of", day(n), "--fail-on-alert").returncode

    assert [night(n) for n in range(5, 9)] == [0, 0, 0, 3]
    assert status(well, day(8)) == ("attention", ["labels"])
    assert "Outcomes are overdue for 2024-03-05" in report(well, day(8))


def test_one_date_without_labels_stops_counting_once_they_are_given_up_on(watched):
    frames = days([0] * 12)
    watched.write_days(frames).set(labels="labels.parquet")
    watched.write_days([frames[0], None, *frames[2:]], "labels.parquet")

    watched.backfill(7, as_of=day(6))
    assert kinds(watched, day(6)) == ["labels"]
    watched.backfill(12, as_of=day(11))
    assert kinds(watched, day(11)) == []


def test_a_job_that_only_scores_has_overdue_outcomes(watched):
    truerate.score(watched.write_days(days([0] * 6)).settings, start=DAY, end=day(5))

    assert kinds(watched, day(5)) == ["labels"]


def test_a_job_that_has_not_scored_for_a_year_is_stale(well):
    well.monitor(day(5))

    assert status(well, day(5)) == ("ok", [])
    assert kinds(well, day(6)) == ["stale"]
    assert status(well, day(370)) == ("attention", ["stale"])
    assert "no scores for 365 dates from 2024-03-06" in report(well, day(370))
    assert "No alert is open" not in report(well, None)


def test_staleness_follows_the_schedule(watched):
    watched.set(schedule="30 3 1 * *").run(as_of=day(1))

    assert kinds(watched, date(2024, 4, 1)) == []
    assert kinds(watched, date(2024, 4, 2)) == ["stale"]


def test_a_missed_night_counts_while_it_can_be_caught_up(well):
    well.run(day(6))
    assert kinds(well, day(6)) == ["stale"]

    well.run(day(5), as_of=day(6))
    assert kinds(well, day(6)) == []


def test_a_new_model_is_not_declared_fine_on_the_old_ones_outcomes(well):
    rows = customers(3000, seed=50)
    well.adopt(
        lightgbm.LGBMClassifier(n_estimators=20, num_leaves=6, verbosity=-1).fit(
            rows[FEATURES], rows.label
        )
    )
    assert status(well, day(4)) == ("waiting", [])

    well.run(day(5))
    assert status(well, day(5)) == ("waiting", [])
    assert "No alert is open" not in report(well, day(5))

    well.run(day(6))
    assert status(well, day(6)) == ("ok", [])


def test_a_new_calibrator_or_a_version_named_with_model_keeps_the_verdict(well):
    truerate.calibrate(customers(seed=50), well.settings, promote=True)
    assert truerate.status(well.settings, as_of=day(4)).state == "ok"

    rows = customers(seed=50)
    well.adopt(
        lightgbm.LGBMClassifier(n_estimators=2, verbosity=-1).fit(rows[FEATURES], rows.label)
    )
    assert well.run(day(5), model="v1").monitored.health.state == "ok"


def test_a_failed_night_leads_until_a_later_attempt_succeeds(well):
    with pytest.raises(DataError):
        well.query_file("features", "select * exclude (age) from 'rows.parquet'").run(day(5))
    well.monitor(day(5))

    assert status(well, day(5)) == ("attention", ["failed"])
    assert "Scoring 2024-03-06 failed." in report(well, day(5))
    assert well.set(features="rows.parquet").run(day(5)).monitored.health.state == "ok"


def test_so_does_one_that_fails_before_it_has_a_model(well):
    shutil.rmtree(well.folder / "artifacts")
    with pytest.raises(ModelError):
        well.run(day(5))

    assert kinds(well, day(5)) == ["failed"]


def test_so_does_a_failure_to_monitor(well):
    with pytest.raises(DataError, match="The scores stay published"):
        well.query_file("labels", "select id, 7 as label from 'rows.parquet'").run(day(5))
    truerate.score(well.settings, date=day(6))

    (finding,) = truerate.status(well.settings, as_of=day(6)).findings
    assert finding.message.startswith("Monitoring on 2024-03-06 failed.")


def test_a_night_that_has_not_finished_is_not_fine(well, monkeypatch):
    seen, publish = [], Output.publish
    monkeypatch.setattr(
        Output,
        "publish",
        lambda *given: seen.append(truerate.status(well.settings, as_of=day(5))) or publish(*given),
    )

    well.run(day(5))

    assert "is still running, or it was killed" in seen[0].message


def test_a_range_that_passes_over_a_date_without_rows_has_not_failed(watched):
    watched.write_days([customers(), customers(seed=1)]).backfill(3, as_of=day(2))

    assert kinds(watched, day(2)) == []


def test_an_output_of_format_1_has_a_verdict(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "format_1", tmp_path / "project")

    health = truerate.status(folder, as_of="2024-03-04")

    assert (health.state, health.findings[0].kind) == ("attention", "rate")


def test_nightly_recalibration_does_not_hide_how_far_the_first_calibrator_is_off(watched):
    frames = days([-1] * 24)
    watched.set(recalibrate_nightly=True).write_days(frames)
    for n in range(24):
        health = watched.run(day(n)).monitored.health

    assert status(watched, day(23)) == ("ok", ["drift"])
    recent = pd.concat(frames[9:23])
    first = truerate.load(watched.settings, "v1").score(recent)["probability"].mean()
    assert f"would have predicted {first:.1%}" in health.findings[0].message
    assert f"{recent.label.mean():.1%} happened" in health.findings[0].message
