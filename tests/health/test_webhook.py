"""The webhook."""

import pytest

import truerate
from tests.monitoring.histories import days, episodes
from tests.projects import DAY, customers, day
from tests.servers import PASSWORD, free_ports
from truerate import DataError
from truerate.warehouse.output.output import Output


@pytest.mark.parametrize("failure", [500, 301, 302])
def test_the_webhook_gets_each_event_once_with_segments_in_a_digest(watched, hook, failure):
    frames = [
        f.assign(region=f.region.replace("north", "<!channel>")) for f in days([0] * 6 + [-4])
    ]
    watched.set(webhook=hook.url, segments=["region"]).write_days(frames)
    hook.status = failure
    assert "webhook failed" in watched.backfill(7).monitored.warnings[0]

    hook.status = 200
    watched.monitor(day(8))
    watched.monitor(day(9))

    overall, digest = hook.received
    assert overall["text"] == f"truerate: {episodes(watched)[0][-1]}"
    assert len(digest["alerts"]) == 2
    assert "&lt;!channel&gt;" in digest["text"]


def test_events_from_before_there_was_a_webhook_are_never_sent(watched, hook):
    assert watched.write_days(days([0] * 4 + [-3])).backfill(5).monitored.events

    watched.set(webhook=hook.url).monitor(day(6))

    assert hook.received == []


def texts(hook):
    return [post["text"] for post in hook.received]


def test_a_failure_is_posted_once_however_often_it_is_retried_and_so_is_the_recovery(watched, hook):
    watched.set(name="churn", webhook=hook.url).write_days(days([0] * 3)).run()
    watched.query_file("features", "select * exclude (age) from 'rows.parquet'")
    for _ in range(3):
        assert watched.cli("run", "--date", day(1), "--as-of", day(1)).returncode == 2

    watched.set(features="rows.parquet").run(day(1))
    watched.run(day(2))

    failure, recovery = hook.received
    assert failure["text"].startswith("truerate, churn: Scoring 2024-03-02 failed.")
    assert "missing: age" in failure["text"]
    assert (failure["name"], failure["state"]) == ("churn", "attention")
    assert [each["kind"] for each in failure["findings"] + recovery["findings"]] == [
        "failed",
        "recovered",
    ]
    assert recovery["state"] == "ok"


def test_a_failure_that_could_not_be_posted_is_sent_before_its_recovery(project, hook):
    hook.status = 503
    with pytest.raises(DataError):
        project.set(webhook=hook.url).write(customers().drop(columns="age")).run()

    hook.status = 200
    project.write(customers()).run()

    assert [post["findings"][0]["kind"] for post in hook.received] == ["failed", "recovered"]


@pytest.mark.parametrize("command", ["run", "score", "monitor"])
def test_a_failure_is_posted_when_the_output_cannot_be_reached(project, hook, command):
    (port,) = free_ports(1)
    project.set(webhook=hook.url, output=f"postgresql://ana:{PASSWORD}@127.0.0.1:{port}/scores")

    assert project.cli(command).returncode == 1

    (text,) = texts(hook)
    assert "failed. Could not" in text and PASSWORD not in text


def test_a_passing_fault_is_posted_once_too(project, hook, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    project.set(webhook=hook.url)
    with monkeypatch.context() as patched:
        patched.setattr(Output, "publish", fail)
        for _ in range(2):
            with pytest.raises(truerate.TruerateError):
                project.run()

    project.run()

    assert [post["findings"][0]["kind"] for post in hook.received] == ["failed", "recovered"]


def test_another_projects_output_is_posted_as_a_failure_and_left_unchanged(project, hook):
    project.set(name="fraud").run()
    before = {path: path.stat().st_mtime_ns for path in project.folder.glob("output/**/*")}

    with pytest.raises(truerate.SettingsError):
        project.set(name="churn", webhook=hook.url).run(day(1))

    assert "belongs to the project fraud" in texts(hook)[0]
    assert {path: path.stat().st_mtime_ns for path in project.folder.glob("output/**/*")} == before


def test_a_dead_label_feed_is_posted_once_and_so_is_its_return(watched, hook):
    watched.set(webhook=hook.url, labels="labels.parquet").write_days(days([0] * 9))
    watched.write_days(days([0] * 2), "labels.parquet")
    for n in range(8):
        watched.run(day(n))

    watched.write_days(days([0] * 9), "labels.parquet").run(day(8))

    overdue, recovery = texts(hook)
    assert "Outcomes are overdue for 2024-03-03," in overdue
    assert recovery == "truerate: Outcomes are no longer overdue."


def test_a_nights_warnings_are_posted_once(project, hook):
    project.adopt(data=customers(seed=1))
    rows = customers()
    project.set(webhook=hook.url).write(rows.assign(spend=rows.spend.mask(rows.id < 400)))

    project.run()
    project.run()
    project.monitor(DAY)

    (post,) = hook.received
    assert "2024-03-01: spend is NULL in" in post["text"]
    assert {each["kind"] for each in post["findings"]} == {"drift"}


def test_monitoring_posts_that_a_job_has_stopped_scoring(project, hook):
    project.set(webhook=hook.url).run()

    for _ in range(2):
        project.monitor(day(366))

    (text,) = texts(hook)
    assert "There are no scores for 365 dates" in text


def test_scoring_an_old_date_by_hand_posts_nothing(project, hook):
    truerate.run(project.set(webhook=hook.url).settings, date=DAY)

    assert hook.received == []
