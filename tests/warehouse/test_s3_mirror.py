"""An output on S3 takes few requests however long its history, and its cache is never believed."""

import pytest

import truerate
from tests.projects import customers, day
from tests.servers import s3_folder
from truerate.project import open_project
from truerate.warehouse.stores.s3_mirror import ARCHIVE


@pytest.fixture
def on_s3(watched, s3):
    return watched.set(output=s3).write_days([customers(100, n) for n in range(24)])


def test_a_nights_requests_do_not_grow_with_the_history(on_s3, proxy):
    def requests_of(command):
        proxy.requests.clear()
        command()
        return len(proxy.requests)

    counts = []
    for n_days in (11, 23):
        on_s3.backfill(n_days - 1, as_of=day(n_days - 2))
        on_s3.run(day(n_days - 1))
        counts.append(
            [
                requests_of(lambda n=n_days: on_s3.run(day(n))),
                requests_of(lambda n=n_days: truerate.status(on_s3.settings, as_of=day(n))),
                requests_of(lambda: truerate.query("top", on_s3.settings)),
            ]
        )

    assert counts[0] == counts[1]
    assert max(counts[1]) <= 80


@pytest.mark.parametrize("cache", ["stale", "damaged", "gone"])
def test_the_tables_count_and_not_the_cache(on_s3, s3, cache):
    on_s3.backfill(2)
    files = s3_folder(s3)
    stale = files.read(ARCHIVE)
    changed = [customers(100, n, shift=2) for n in range(2)]
    (night,) = on_s3.write_days(changed).run(day(0), as_of=day(2)).scored.nights

    files.write(ARCHIVE, stale if cache == "stale" else stale[:-200] + bytes(200))
    if cache == "gone":
        files.delete_file(ARCHIVE)

    assert on_s3.overall()["actual_rate"].to_list() == [each.label.mean() for each in changed]
    with open_project(on_s3.settings) as project:
        assert project.output.stamp(day(0)).run_id == night.run_id


def test_another_runs_scores_are_seen_on_looking_again(on_s3):
    on_s3.run(day(0))
    with open_project(on_s3.settings) as project:
        project.output.stamp(day(0))
        (night,) = on_s3.run(day(0)).scored.nights

        project.output.look_again("scores", day(0))

        assert project.output.stamp(day(0)).run_id == night.run_id
