"""Scale-out gives the numbers of one process."""

import os
import signal
from contextlib import ExitStack
from datetime import timedelta

import pytest

import truerate
from tests.outputs import KINDS, location
from tests.projects import DAY, customers, finished
from tests.scoring.test_shadows import rival
from tests.servers import Cluster, eventually, s3_folder
from truerate import DataError
from truerate.warehouse.queries.partitions import split
from truerate.warehouse.queries.query import Query
from truerate.warehouse.session import open_session
from truerate.warehouse.stores import scratch

pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def cluster(request):
    try:
        credentials = request.getfixturevalue("s3_server").env
    except pytest.skip.Exception:
        credentials = {}
    with ExitStack() as stack:
        made = Cluster(stack, os.environ | credentials)
        made.add_worker()
        made.add_worker()
        made.wait_for(2)
        yield made


def in_row_groups(project, rows):
    rows.to_parquet(project.folder / "rows.parquet", row_group_size=100, index=False)
    return project.set(sources={"rows": "rows.parquet"})


def published(project):
    return [
        project.sql(f"select columns(lambda c: c != 'run_id') from {t} order by all").rows()
        for t in (
            "scores",
            "feature_drift",
            "feature_histograms semi join feature_drift using (run_id)",
        )
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_workers_give_the_same_night_in_every_destination(project, cluster, request, kind):
    in_row_groups(project, customers()).set(segments=["region"], reasons=1).run()
    expected = published(project)

    project.set(output=location(request, kind), scheduler=cluster.address).run()

    assert published(project) == expected
    assert not list(project.folder.rglob("*.part"))


def test_workers_score_challengers_as_one_process_does(project, cluster):
    sound, faulty = rival(project, ["spend"])[0], rival(project)[0]
    in_row_groups(project, customers()).set(challengers=[faulty, sound]).run()
    select = "select * exclude (run_id) from shadow_scores order by all"
    expected = published(project), project.sql(select).rows()

    (night,) = project.set(output="shared", scheduler=cluster.address).run().scored.nights
    assert (published(project), project.sql(select).rows()) == expected
    assert night.shadows == [sound]
    assert any(faulty in warning for warning in night.warnings)

    truerate.score(project.set(output="backtest").settings, shadow=sound, date=DAY, as_of=DAY)
    assert project.sql(select).rows() == expected[1]


@pytest.mark.parametrize(
    ("select", "splits"),
    [
        ("select * replace (age + 1 as age) from rows where id % 3 > 0", True),
        ("select * replace (avg(age) over (partition by plan) as age) from rows", False),
        (
            "select plan, max(id) as id, max(age) as age, max(spend) as spend from rows group by 1",
            False,
        ),
        ("from rows order by id desc limit 100", False),
        ("select distinct on (age) * from rows order by id", False),
        ("from rows where age > (select avg(age) from rows)", False),
        ("select * replace (geomean(age) over () as age) from rows", False),
        ("select a.* from rows a join 'rows.parquet' b on a.id = b.id + 1", False),
    ],
)
def test_splitting_never_changes_a_querys_meaning(project, cluster, select, splits):
    in_row_groups(project, customers()).query_file("features", select).run()
    expected = published(project)
    with open_session(project.settings) as session, session.scope("split"):
        partitions = split(session, Query.of(project.settings, "features"), DAY, DAY, 3)
        assert [len(session.rows(partition)) for partition in partitions] == [
            200,
            200,
            200,
        ] * splits

    project.set(scheduler=cluster.address).run()

    assert published(project) == expected


def test_checks_cover_the_whole_date_and_not_each_partition(project, cluster):
    rows = customers()
    rows.loc[:299, "spend"] = None  # whole partitions are NULL, and the date is not
    in_row_groups(project, rows).set(scheduler=cluster.address).run()

    rows.loc[599, "id"] = 0
    with pytest.raises(DataError, match="repeated, such as 0"):
        in_row_groups(project, rows).run()
    with pytest.raises(DataError, match="missing: age"):
        in_row_groups(project, rows.drop(columns="age")).run()


def test_old_staging_on_s3_is_cleared_and_nobody_elses(project, cluster, s3, monkeypatch):
    monkeypatch.setattr(scratch, "ABANDONED_AFTER", timedelta(days=-1))
    for name in ("truerate-run-dead/a.part", "spark/a.parquet"):
        s3_folder(s3).write(f"_staging/{name}", b"rows")

    project.set(output=s3, scheduler=cluster.address).run()

    assert list(s3_folder(s3).files("_staging")) == ["_staging/spark/a.parquet"]


def test_a_backfill_spreads_its_dates(project, cluster):
    project.write_days([customers(100, 0), None, *(customers(100, n) for n in range(6))]).backfill(
        8
    )
    expected = published(project)

    project.set(scheduler=cluster.address, output="spread").backfill(8)

    assert published(project) == expected


def test_a_worker_that_is_killed_halfway_changes_nothing(project, tmp_path):
    rows = customers(600_000)
    rows.to_parquet(project.folder / "rows.parquet", row_group_size=50_000, index=False)
    truerate.score(project.set(chunk_rows=256).settings, date=DAY)
    digest = "select count(*), bit_xor(hash(id, probability)) from scores"
    expected, temporary = project.sql(digest).rows(), tmp_path / "doomed"
    temporary.mkdir()
    with ExitStack() as stack:
        cluster = Cluster(stack, os.environ | {"TMPDIR": str(temporary)})
        doomed = cluster.add_worker()
        driver = project.set(output="again").start(
            "score", "--date", DAY, "--scheduler", cluster.address
        )
        eventually(lambda: next(project.folder.glob("again/_staging/*/*/*.part")))
        eventually(lambda: next(temporary.glob("truerate-run-*/**/v1-*.part")))
        doomed.send_signal(signal.SIGKILL)
        cluster.add_worker()

        assert finished(driver).returncode == 0

    assert project.sql(digest).rows() == expected
