"""One contract for every destination, on real servers."""

import io
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import truerate
from tests.outputs import KINDS, location, own_server
from tests.projects import DAY, classifier, customers, day, finished
from tests.scoring.test_shadows import rival
from tests.servers import s3_folder
from truerate import DataError
from truerate.errors import WarehouseError
from truerate.warehouse.destinations.destination import Staged


@pytest.fixture(params=KINDS)
def night(request, watched):
    return watched.set(output=location(request, request.param))


def many_rows(project):
    """Make a night of as many rows as the variable N says."""
    select = (
        "select range as id, 20 + id % 50 as age, id / 999 as spend, 'gold' as plan, id % 2 "
        "as label from range({})"
    )
    for n in (100_000, 120_000):
        (project.folder / f"{n}.sql").write_text(select.format(n))
    return project.set(features="100000.sql", labels="120000.sql", retries=5)


def results(project, on=DAY, table="scores"):
    """Return the rows and distinct ids of each run that has scores on a date."""
    rows = f"{table} where score_date = '{on}'"
    return project.sql(f"select count(*), count(distinct id) from {rows} group by run_id").rows()


WHOLE = [(100_000, 100_000)], [(120_000, 120_000)]


def test_every_destination_holds_the_same_numbers_and_serves_every_command(night):
    frames = [customers(900, n, shift=-3 * (n > 2)) for n in range(5)]
    night.set(segments=["region"], reasons=2).write_days(frames).backfill(5)
    found = {
        t: night.sql(f"select columns(lambda c: c != 'run_id') from {t} order by all")
        for t in ("scores", "feature_drift")
    }
    monitoring, alerts = night.overall(), night.sql("select message from alerts order by 1")

    assert truerate.recalibrate(night.settings, as_of=day(5), days=2).judged_on == (day(3), day(4))
    assert (
        "overestimates"
        in truerate.write_report(night.settings, path=night.folder / "r.html").read_text()
    )
    assert truerate.explain_row(7, night.settings).score_date == day(4)
    night.set(output="plain").backfill(5)
    for table, rows in found.items():
        assert (
            rows.rows()
            == night.sql(
                f"select columns(lambda c: c != 'run_id') from {table} order by all"
            ).rows()
        )
    assert alerts.equals(night.sql("select message from alerts order by 1"))
    # DuckDB adds floats up in no fixed order.
    assert monitoring["gap"].to_list() == pytest.approx(night.overall()["gap"].to_list(), abs=1e-14)


def test_a_rerun_with_fewer_rows_replaces_its_date_and_no_other(night):
    night.run(DAY)
    night.run(day(1))

    night.write(customers(200)).run(DAY, replace=True)

    assert (results(night), results(night, day(1))) == ([(200, 200)], [(600, 600)])
    assert night.sql("from runs where command = 'score'")["outcome"].to_list() == ["succeeded"] * 3


def test_classes_and_segments_may_come_and_go_but_a_type_may_not_change(night):
    night.set(labels=None, segments=["region"]).run(DAY)
    night.adopt(classifier(3))
    night.set(segments=["plan"]).run(day(1))

    counts = (
        "select count(probability), count(probability_2), count(region), count(plan) from scores"
    )
    assert night.sql(counts).row(0) == (600,) * 4
    with pytest.raises(DataError, match="change the type of a column of scores: region"):
        night.write(customers().assign(region=1.5)).set(segments=["region"]).run(day(2))
    assert results(night, day(2)) == []


def test_odd_ids_and_names_survive(night):
    select = """select md5(id::text)::uuid as "a ""b", id::ubigint as "c;'", id::decimal(9, 2) as d,
        timestamp '2024-01-01' as e, id % 2 = 0 as "é f",
        age, spend, plan, label from 'rows.parquet'"""
    night.set(id=['a "b', "c;'", "d", "e"], segments=["é f"])

    night.query_file("features", select).query_file("labels", select + " where id > 0").run(
        as_of=day(1)
    )

    assert night.overall().select("n_scored", "n_labelled").row(0) == (600, 599)


def test_two_writers_of_one_date_never_mix_or_double_their_rows(night):
    many_rows(night).set(retries=8)
    writers = [
        night.start("score", "--date", DAY, "--as-of", DAY, env={"TRUERATE_FEATURES": f"{n}.sql"})
        for n in (100_000, 120_000)
    ]

    ended = [finished(writer) for writer in writers]

    assert [each.returncode for each in ended] == [0, 0], [each.stderr for each in ended]
    assert results(night) in WHOLE


def test_a_writer_that_began_before_another_committed_does_not_double_a_delta_date(
    watched, monkeypatch
):
    delta = pytest.importorskip("truerate.warehouse.destinations.delta").DeltaFolder
    pytest.importorskip("deltalake")
    watched.set(output="delta://lake", retries=1).run(day(1))
    add = delta._add

    def overtaken(*arguments):
        monkeypatch.setattr(delta, "_add", add)
        truerate.score(watched.settings, date=DAY)
        return add(*arguments)

    monkeypatch.setattr(delta, "_add", overtaken)
    watched.run()

    assert results(watched) == [(600, 600)]


def test_a_reader_during_a_write_sees_one_whole_result_or_an_error(night):
    many_rows(night).set(retries=8).run()
    writer, seen = night.start("score", "--date", DAY, env={"TRUERATE_FEATURES": "120000.sql"}), []

    deadline = time.monotonic() + 120
    while writer.poll() is None and time.monotonic() < deadline:
        with suppress(truerate.TruerateError):
            seen.append(results(night.set(retries=0)))
        time.sleep(0.03)

    assert finished(writer).returncode == 0
    assert seen
    assert all(each in WHOLE for each in seen)


@pytest.mark.slow
def test_kill_9_leaves_one_whole_result_and_the_next_run_repairs_the_rest(night, request, tmp_path):
    night.set(challengers=[rival(night, ["age"])[0]])
    many_rows(night).run(day(1))
    command, scratch = ("run", "--date", DAY, "--as-of", day(1)), tmp_path / "tmp"
    scratch.mkdir()

    def started(n):
        """Start a run, and return once it has its temporary folder: when its work begins."""
        before = set(scratch.iterdir())
        process = night.start(
            *command, env={"TRUERATE_FEATURES": f"{n}.sql", "TMPDIR": str(scratch)}
        )
        deadline = time.monotonic() + 60
        while process.poll() is None and not set(scratch.glob("truerate-run-*")) - before:
            assert time.monotonic() < deadline
            time.sleep(0.002)
        return process, time.monotonic()

    process, began = started(100_000)
    assert finished(process).returncode == 0
    seconds, rng = time.monotonic() - began, random.Random(request.node.name)
    n_kills, wanted = 0, request.config.getoption("--kills")
    for attempt in range(10 * wanted):
        process, _ = started((120_000, 100_000)[attempt % 2])
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        n_kills += finished(process).returncode == -signal.SIGKILL  # or else it had finished
        assert results(night) in WHOLE
        assert results(night, table="shadow_scores") in WHOLE
        if n_kills == wanted:
            break

    assert n_kills == wanted
    assert finished(started(120_000)[0]).returncode == 0
    assert (results(night), results(night, day(1))) == (WHOLE[1], WHOLE[0])
    run_ids = " union ".join(
        f"select run_id from {t} where score_date = '{DAY}'"
        for t in ("scores", "shadow_scores", "monitoring", "reliability", "feature_drift")
    )
    assert len(night.sql(run_ids)) == 1
    assert not [*scratch.glob("truerate-run-*"), *night.folder.rglob("_staging/truerate-run-*")]


def test_a_disk_that_fills_while_staging_loses_nothing(night):
    many_rows(night).set(retries=0).run()

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    failed = night.cli(
        "score", "--date", DAY, env={"TRUERATE_FEATURES": "120000.sql"}, preexec_fn=small_files
    )

    assert (failed.returncode, "File too large" in failed.stderr) == (1, True), failed.stderr
    assert results(night) == WHOLE[0]


@pytest.mark.parametrize("kind", ["s3", "delta on s3", "postgres"])
@pytest.mark.slow
def test_a_server_that_goes_away_mid_write_loses_nothing(watched, monkeypatch, kind):
    with own_server(kind, monkeypatch) as (server, output):
        many_rows(watched).set(output=output, retries=1).run()
        s3 = pytest.importorskip("truerate.warehouse.stores.s3")
        # The last step before PostgreSQL has every row, or before S3 has the file.
        owner, name = (Staged, "local") if kind == "postgres" else (s3.S3Folder, "put")
        step = getattr(owner, name)

        def stop_first(*arguments):
            server.stop(signal.SIGQUIT if kind == "postgres" else signal.SIGKILL)
            return step(*arguments)

        with monkeypatch.context() as patch, pytest.raises(WarehouseError, match="write scores"):
            patch.setattr(owner, name, stop_first)
            watched.set(features="120000.sql").run()

        server.start()
        assert results(watched.set(retries=8)) == WHOLE[0]
        watched.run()
        assert results(watched) == WHOLE[1]


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=300m,mode=1777", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("mounting a small disk needs root")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_destination_whose_disk_is_full_loses_nothing(watched, monkeypatch, small_disk, kind):
    with ExitStack() as stack:
        server, output = (
            None,
            {"duckdb": f"{small_disk}/o.duckdb", "delta": f"delta://{small_disk}"}.get(
                kind, small_disk
            ),
        )
        if kind in ("s3", "delta on s3", "postgres"):
            server, output = stack.enter_context(own_server(kind, monkeypatch, small_disk))
        many_rows(watched).set(output=output, retries=0).run()
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 300_000))

        with pytest.raises(WarehouseError):
            watched.set(features="120000.sql").run()

        (small_disk / "filler").unlink()
        if server:  # PostgreSQL shuts down when it cannot write its log
            server.stop(signal.SIGQUIT if kind == "postgres" else signal.SIGKILL)
            server.start()
        assert results(watched.set(retries=8)) == WHOLE[0]
        watched.run()
        assert results(watched) == WHOLE[1]


def test_a_duckdb_file_that_another_process_holds_is_retried_and_then_named(project):
    project.set(output="out.duckdb", retries=2).run()
    hold = (
        "import duckdb; db = duckdb.connect('out.duckdb', read_only=True); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=project.folder, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(WarehouseError, match=r"lock on file.*out\.duckdb") as caught:
            project.run()
        holder.communicate(b"\n")

    assert caught.value.exit_code == 1
    project.run()


def test_a_duckdb_file_has_the_storage_version_of_duckdb_1(project):
    project.set(output="out.duckdb").run()

    assert int.from_bytes((project.folder / "out.duckdb").read_bytes()[12:20], "little") == 64


def test_an_upload_that_is_cut_off_before_its_body_leaves_the_earlier_file(s3, tmp_path):
    class Interrupted(io.BytesIO):
        def read(self, *_):
            raise KeyboardInterrupt

    def interrupt(request, **_):
        request.body = Interrupted()

    folder = s3_folder(s3)
    folder.write("data", b"earlier")
    (tmp_path / "later").write_bytes(b"later")
    folder._s3.meta.events.register("before-send.s3.PutObject", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            folder.put("data", str(tmp_path / "later"))
    finally:
        folder._s3.meta.events.unregister("before-send.s3.PutObject", interrupt)

    time.sleep(0.3)  # for the server to notice
    assert folder.read("data") == b"earlier"


def test_bundles_can_live_on_s3(project, s3):
    project.run()
    expected = project.scores().margin

    project.set(artifacts=s3).adopt()
    project.run(model="current")

    assert project.scores().margin.equals(expected)
    assert [each.is_current for each in truerate.models(project.settings)] == [True]
