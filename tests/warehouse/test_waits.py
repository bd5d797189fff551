"""Passing faults are retried once over, and every wait ends."""

import os
import signal
import time
from contextlib import ExitStack

import pytest

import truerate
from tests.outputs import own_server
from tests.projects import DAY, customers, day, finished
from tests.servers import Cluster, eventually, execute, s3_folder
from truerate.errors import WarehouseError

ENDLESS = "select range as id, 1 as age, 1 as spend, 'gold' as plan from range(10000000000)"
STOPPED = "error: Stopped. What was published before stands.\n"


@pytest.mark.parametrize("scheme", ["", "delta://"])
@pytest.mark.slow
def test_one_503_at_any_request_fails_no_night(watched, s3, proxy, request, scheme):
    """Everything is on S3, and the night has a date to score and an alert to open."""
    lake = f"{scheme}{s3}/lake"
    if scheme:
        pytest.importorskip("deltalake").write_deltalake(
            f"{s3}/lake", customers(shift=4).astype({"plan": str})
        )
    else:
        s3_folder(lake).write("part-0", customers(shift=4).to_parquet())
    watched.set(features=lake, labels=lake, artifacts=f"{s3}/artifacts", retries=1).adopt()

    def night(failing):
        watched.set(output=f"{scheme}{s3}/{failing}").run(DAY)
        proxy.requests.clear()
        proxy.fails = lambda number: number == failing
        result = watched.run(day(1))
        proxy.fails, n_requests = (lambda _: False), len(proxy.requests)
        tables = "select (select count(*) from scores), count(*), max(status) from monitoring"
        return n_requests, (watched.sql(tables).rows(), len(result.monitored.events))

    n_requests, expected = night(failing=None)

    assert expected == ([(1200, 2, "underestimates")], 1)
    every = request.config.getoption("--every")
    for failing in range(0, n_requests, every * (3 if scheme and every > 1 else 1)):
        assert night(failing)[1] == expected, failing
    print(f"A night has {n_requests} requests.")


@pytest.mark.parametrize("scheme", ["", "delta://"])
def test_s3_that_keeps_failing_is_asked_once_and_then_retries_times(project, s3, proxy, scheme):
    proxy.fails = lambda _: True

    with pytest.raises(WarehouseError, match="503"):
        project.set(features=f"{scheme}{s3}/lake", retries=3).run()

    assert len(proxy.requests) == 4


def test_a_server_source_that_keeps_failing_is_opened_once_and_then_retries_times(
    project, postgres
):
    execute(postgres, "create sequence opened")
    query = "select nextval('opened'), pg_terminate_backend(pg_backend_pid())"

    with pytest.raises(WarehouseError):
        project.set(
            features="people", sources={"people": {"uri": postgres, "query": query}}, retries=3
        ).run()

    assert execute(postgres, "select last_value from opened") == [(4,)]


def test_two_dates_at_once_both_succeed(watched):
    watched.set(retries=3, restatement_days=0).write_days([customers(50, n) for n in range(40)])
    ranges = [("--from", day(first), "--to", day(first + 19)) for first in (0, 20)]

    ended = [finished(each) for each in [watched.start("run", *dates) for dates in ranges]]

    assert [each.returncode for each in ended] == [0, 0], [each.stderr for each in ended]
    assert len(watched.overall()) == 40


def test_a_file_that_another_run_deletes_during_a_read_is_a_passing_fault(watched, monkeypatch):
    from truerate.warehouse.destinations import parquet

    watched.set(retries=1).run()
    marker, dated_files = next(watched.folder.glob("output/open_dates/*/*")), parquet.dated_files

    def after_deleting(files, limit):
        if str(marker) in files:
            marker.unlink()
        return dated_files(files, limit)

    monkeypatch.setattr(parquet, "dated_files", after_deleting)

    assert watched.run(day(1)).scored.nights


def test_an_interrupt_inside_a_read_from_s3_is_not_retried(project, s3, monkeypatch, caplog):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    s3_folder(s3).write("rows.parquet", customers().to_parquet())
    monkeypatch.setattr("truerate.warehouse.stores.s3.S3Reader._open", interrupted)

    with pytest.raises(KeyboardInterrupt):
        project.set(features=f"{s3}/rows.parquet", retries=1).run()

    assert "Trying again" not in caplog.text


def stopped_within_ten_seconds(process):
    process.send_signal(signal.SIGTERM)
    process.wait(10)
    ended = finished(process)
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False), ended.stderr
    return ended.stderr.endswith(STOPPED)


@pytest.mark.parametrize("output", ["output", "out.duckdb"])
def test_sigterm_stops_a_run_cleanly(project, output, tmp_path):
    project.set(output=output).run()
    process = project.query_file("features", ENDLESS).start(
        "run", "--date", DAY, env={"TMPDIR": str(tmp_path)}
    )
    eventually(lambda: next(tmp_path.rglob("v1-*.part")))

    assert stopped_within_ten_seconds(process)

    assert project.sql("select count(*) from scores").item() == 600
    assert len(project.sql("from runs where outcome = 'stopped'")) == 1
    assert not list(tmp_path.rglob("truerate-run-*"))


@pytest.mark.parametrize("seconds", [0, 0.05, 0.1, 0.2, 0.4])
def test_sigterm_among_writes_to_a_duckdb_file_exits_with_1(project, seconds):
    project.set(output="out.duckdb").write_days([customers(20)] * 200)
    process = project.start("run", "--from", DAY, "--to", day(199))
    assert process.stderr.readline().startswith("Scored")
    time.sleep(seconds)

    assert stopped_within_ten_seconds(process)


@pytest.mark.parametrize("kind", ["s3", "delta on s3", "postgres"])
@pytest.mark.slow
def test_a_frozen_server_ends_a_run_by_its_timeout_or_by_sigterm(
    project, monkeypatch, request, kind
):
    with own_server(kind, monkeypatch) as (server, output):
        project.set(output=output, retries=1).write_days([customers(20)] * 200).run()
        backfill = "score", "--from", DAY, "--to", day(199)
        impatient = project.start(*backfill, env={"TRUERATE_TIMEOUT_SECONDS": "2"})
        patient = project.start("score", "--from", day(100), "--to", day(199))
        for process in (impatient, patient):
            request.addfinalizer(process.kill)
            while not process.stderr.readline().startswith("Scored"):
                assert process.poll() is None

        with server.frozen():
            time.sleep(0.5)
            assert stopped_within_ten_seconds(patient)
            impatient.wait(15)
            ended = finished(impatient)

        assert (ended.returncode, "Traceback" in ended.stderr) == (1, False), ended.stderr
        assert set(project.sql("select count(*) from scores group by score_date").rows()) == {(20,)}


@pytest.mark.parametrize("loss", ["last worker dies", "worker freezes", "scheduler freezes"])
@pytest.mark.slow
def test_a_cluster_that_falls_silent_ends_the_run(project, loss):
    pytest.importorskip("distributed")
    customers(200_000).to_parquet(project.folder / "rows.parquet", row_group_size=10_000)
    with ExitStack() as stack:
        cluster = Cluster(stack, os.environ)
        worker = cluster.add_worker()
        cluster.wait_for(1)
        project.set(scheduler=cluster.address, chunk_rows=16, timeout_seconds=5)
        driver = project.start("score", "--date", DAY)
        eventually(lambda: next(project.folder.glob("output/_staging/*/*/*.part")))

        lost = cluster.scheduler if "scheduler" in loss else worker
        lost.send_signal(signal.SIGKILL if "dies" in loss else signal.SIGSTOP)
        driver.wait(30)

    ended = finished(driver)
    assert (ended.returncode, "timeout_seconds" in ended.stderr) == (1, True), ended.stderr
    assert truerate.query("from scores", project.settings).is_empty()
