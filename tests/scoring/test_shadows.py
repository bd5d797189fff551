"""Challengers, backtests and `keep`."""

from datetime import timedelta

import lightgbm
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import truerate
from tests.outputs import KINDS, location
from tests.projects import DAY, customers, day
from truerate import DataError, SettingsError
from truerate.cli import printing
from truerate.project import open_project
from truerate.warehouse.output.tables import TABLES


def rival(project, features=("age", "extra"), n_classes=2):
    """Import another model without promoting it. Return its version and the estimator."""
    rows = customers(2000, seed=5, n_classes=n_classes).assign(extra=lambda rows: rows.spend)
    model = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1, n_jobs=1)
    model.fit(rows[list(features)], rows.label)
    return project.adopt(model, promote=False).version, model


def with_extra(n=600, seed=0):
    return customers(n, seed).assign(extra=lambda rows: rows.spend)


def shadows(project):
    select = (
        "select score_date, model_version, count(*) from shadow_scores group by all order by all"
    )
    return project.sql(select).rows()


def delete(project, table, on):
    with open_project(project.settings) as opened:
        opened.output.delete(table, on)


@pytest.mark.parametrize("kind", KINDS)
def test_each_version_replaces_only_its_own_shadows_and_a_date_can_go(watched, request, kind):
    watched.set(output=location(request, kind), keep=["spend"])
    watched.write_days([with_extra(), with_extra(500, 1)])
    (second, model), (third, _) = rival(watched), rival(watched, ["spend"])
    assert shadows(watched) == []
    assert watched.set(challengers=[second]).run(dry_run=True).nights[0].shadows == [second]

    assert watched.run().scored.nights[0].shadows == [second]
    truerate.score(watched.settings, shadow=third, start=DAY, end=day(1))
    truerate.score(watched.settings, shadow=second, date=DAY)

    assert shadows(watched) == [(DAY, second, 600), (DAY, third, 600), (day(1), third, 500)]
    assert len(watched.run(dry_run=True).nights) == 1
    found = watched.sql(
        f"select probability from shadow_scores where model_version = '{second}' order by id"
    )
    expected = model.predict_proba(with_extra()[["age", "extra"]])[:, 1]
    assert_allclose([row[0] for row in found.rows()], expected, rtol=1e-9)
    for table in ("shadow_scores", "scores", "scores"):
        delete(watched, table, DAY)
    assert shadows(watched) == [(day(1), third, 500)]
    assert len(watched.sql("from scores")) == 0
    assert watched.run(day(1)).scored.n_rows == 500


def test_deltas_own_reader_sees_each_versions_shadows(project):
    deltalake = pytest.importorskip("deltalake")
    versions = [rival(project, [name])[0] for name in ("age", "spend")]
    project.set(output="delta://lake", challengers=versions).run()

    table = deltalake.DeltaTable(project.folder / "lake/shadow_scores")
    select = "select model_version, count(*) as n from shadows group by 1 order by 1"
    found = deltalake.QueryBuilder().register("shadows", table).execute(select).read_all()
    assert pa.table(found).to_pylist() == [{"model_version": each, "n": 600} for each in versions]


def test_published_tables_are_equal_with_and_without_challengers(watched):
    def published():
        varying = "('run_id', 'started_at', 'finished_at', 'attempt')"
        return {
            table: watched.sql(
                f"select columns(lambda c: c not in {varying}) from {table} order by all"
            ).rows()
            for table in TABLES
            if table != "shadow_scores"
        }

    watched.set(threads=1)  # on several, the order of monitoring's sums moves their last bits
    watched.set(segments=["region"], reasons=1).write_days([with_extra(seed=n) for n in range(2)])
    version, _ = rival(watched)
    watched.backfill(2)
    alone = published()
    result = watched.set(output="both", challengers=[version, "v99", "v1"]).backfill(2)

    assert published() == alone
    assert shadows(watched) == [(DAY, version, 600), (day(1), version, 600)]
    assert any("v99" in note for note in result.monitored.health.notes)


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ("1 as other", "missing: extra"),
        ("region as extra", "cannot read"),
        ("region::double as extra", "onver"),
        ("null::double as extra", "may mislead"),
    ],
)
def test_a_challengers_fault_costs_neither_the_night_nor_another(project, extra, warning):
    faulty, sound, tiers = rival(project), rival(project, ["spend"]), rival(project, ["age"], 3)
    project.set(sources={"rows": "rows.parquet"}, challengers=[faulty[0], sound[0], tiers[0]])
    (night,) = project.query_file("features", f"select *, {extra} from rows").run().scored.nights

    assert len(project.scores()) == 600
    assert (DAY, sound[0], 600) in shadows(project)
    assert any(faulty[0] in each and warning in each for each in night.warnings)
    assert any(tiers[0] in each and "classes" in each for each in night.warnings)


def test_a_challenger_with_another_calibrator_scores_as_it_would_alone(project):
    version = project.adopt(data=customers(shift=1), method="platt", promote=False).version
    project.set(challengers=[version]).run()
    select = "select id, probability, margin, predicted_class from {} order by id"
    shadow = project.sql(select.format("shadow_scores")).rows()

    assert shadow != project.sql(select.format("scores")).rows()
    project.run(model=version)
    assert shadow == project.sql(select.format("scores")).rows()


def test_a_backtest_skips_its_dates_and_refuses_what_would_mislead(project):
    with pytest.raises(SettingsError, match="today's rows"):
        truerate.score(project.settings, shadow="v1", date=DAY)
    with pytest.raises(SettingsError, match="not both"):
        truerate.score(project.settings, shadow="v1", model="v1")
    project.write_days([customers(), customers(), customers().assign(id=1)])
    truerate.score(project.settings, shadow="v1", date=DAY)
    again = truerate.score(project.settings, shadow="v1", start=DAY, end=day(1))
    with pytest.raises(DataError, match="repeated"):
        truerate.score(project.settings, shadow="v1", date=day(2))

    assert (again.already_scored, again.n_rows) == ([DAY], 600)
    assert {path.name for path in (project.folder / "output").iterdir()} == {
        "_staging",
        "shadow_scores",
    }


def test_a_pruned_date_keeps_its_monitoring_and_is_not_scored_again(watched):
    today = watched.settings.today()
    first = today - timedelta(2)
    watched.set(sources={"rows": "rows.parquet"})
    watched.query_file("features", "select *, $score_date as seen from rows")
    truerate.run(watched.settings, start=first, end=today - timedelta(1))
    before = watched.overall().rows()[0]
    delete(watched, "scores", first)

    assert [night.score_date for night in truerate.run(watched.settings).scored.nights] == [today]
    assert truerate.run(watched.settings, start=first).scored.nights == []
    truerate.monitor(watched.settings, start=first)
    assert watched.overall().rows()[0] == before


@pytest.mark.parametrize("kind", ["parquet", "duckdb", "delta", "postgres"])
def test_columns_of_any_type_can_be_kept_from_a_later_night_on(project, request, kind):
    values = {
        "wait": "interval 1 day", "at_time": "time '10:00'", "tags": "[1, 2]", "price": "1.25",
        "seen": "timestamp_ns '2024-01-01'", "total": "7::hugeint", "flag": "true",
    }  # fmt: skip
    columns = ", ".join(f"{value} as {name}" for name, value in values.items())
    project.set(output=location(request, kind), sources={"rows": "rows.parquet"})
    project.query_file("features", f"select *, {columns} from rows").run()
    project.set(keep=[*values, "age", "ID", "region"], segments=["region"]).run(day(1))

    found = project.sql("select age, wait, tags, price::double from scores where flag order by id")
    assert found.rows() == [(age, "1 day", "[1, 2]", 1.25) for age in customers().age]


@pytest.mark.parametrize("name", ["probability", "Reason_1", "margin_gold", "absent"])
def test_keep_refuses_reserved_and_missing_names(project, name):
    with pytest.raises((SettingsError, DataError), match=name):
        project.set(keep=[name]).run()


def test_a_backfill_ends_with_its_matured_dates(watched, capsys):
    frames = [customers(300, n, shift=-3) for n in range(11)]
    printing.run(watched.set(horizon_days=3).write_days(frames).backfill(11))

    shown = capsys.readouterr().out
    actual = sum(frame.label.mean() for frame in frames[:9]) / 9
    assert f"Matured: 9 dates, {DAY} to {day(8)}." in shown
    assert f"actual {actual:.2%}, of 2,700 rows\n  Alerts opened: 1 overall" in shown
    assert f"Pending: 2 dates, {day(9)} to {day(10)}." in shown
