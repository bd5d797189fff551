"""truerate changes only what it wrote for this project."""

import shutil
from pathlib import Path

import duckdb
import lightgbm
import pyarrow as pa
import pytest

import truerate
from tests.outputs import KINDS, location
from tests.projects import DAY, Project, classifier, customers, day
from tests.servers import execute, s3_folder
from truerate import DataError, SettingsError

THEIRS = "select date '2024-03-01' as score_date, 777 as id, 0.5 as p, 'v1' as model_version"


def their_table(project, kind, output, table):
    """Make someone else's table in the output. Return a function that reads all that is there."""
    if kind == "postgres":
        execute(output, f"create table {table} as {THEIRS}")
        tables = "select tablename::text from pg_tables where schemaname = 'public'"
        return lambda: (execute(output, tables), execute(output, f"select t::text from {table} t"))
    if kind == "duckdb":

        def sql(text):
            with duckdb.connect(project.folder / output) as db:
                return db.execute(text).fetchall()

        sql(f"create table {table.title()} as {THEIRS}")
        return lambda: (sql("show tables"), sql(f"from {table}"))
    root = output.removeprefix("delta://")
    files, rows = (
        s3_folder(root if "://" in root else str(project.folder / root)),
        duckdb.sql(THEIRS),
    )
    if kind.startswith("delta"):
        pytest.importorskip("deltalake").write_deltalake(f"{files.root}/{table}", pa.table(rows))
    else:
        files.write(f"{table}/score_date={DAY}/data.parquet", rows.df().to_parquet())
    return lambda: files.files("*")


@pytest.mark.parametrize("table", ["scores", "runs", "monitoring"])
@pytest.mark.parametrize("kind", KINDS)
def test_someone_elses_table_is_refused_and_untouched(watched, request, kind, table):
    output = location(request, kind)
    contents = their_table(watched, kind, output, table)
    before = contents()

    with pytest.raises(SettingsError, match=f"{table} that truerate did not create"):
        watched.set(output=output).write_days([customers()] * 2).backfill(2)

    assert contents() == before


def test_a_table_that_someone_creates_later_is_refused_too(watched, postgres):
    watched.set(output=postgres).run()
    execute(postgres, "drop table alerts")
    execute(postgres, f"create table alerts as {THEIRS}")

    with pytest.raises(SettingsError, match="alerts that truerate did not create"):
        watched.monitor(day(1))


@pytest.mark.parametrize(("first", "second"), [("out", "delta://out"), ("delta://out", "out")])
def test_one_kind_of_output_is_not_written_over_another(project, first, second):
    pytest.importorskip("deltalake")
    project.set(output=first).run()

    with pytest.raises(SettingsError, match="not as this kind of output"):
        project.set(output=second).run(day(1))


@pytest.mark.parametrize("kind", KINDS)
def test_an_output_belongs_to_the_first_project_with_a_name(watched, request, kind):
    watched.set(output=location(request, kind), name="churn").run()

    for name in ("upsell", None):
        with pytest.raises(SettingsError, match="belongs to the project churn"):
            watched.set(name=name).run()
        with pytest.raises(SettingsError, match="belongs to the project churn"):
            watched.monitor(day(1))

    assert len(watched.set(name="churn").sql("from runs")) == 2
    assert watched.run(day(1)).scored.nights


def test_an_output_of_the_first_release_is_adopted(tmp_path):
    folder = shutil.copytree(Path(__file__).parent.parent / "format_1", tmp_path / "project")

    truerate.run(truerate.Settings.load(folder, name="churn"), date="2024-03-04")

    with pytest.raises(SettingsError, match="belongs to the project churn"):
        truerate.run(truerate.Settings.load(folder, name="other"), date="2024-03-04")


def trained(rows, features):
    model = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1, n_jobs=1)
    return model.fit(rows[features], rows.label)


@pytest.fixture
def other(project, tmp_path_factory):
    """A project with artifacts of its own, and the output of one that has scored a night."""
    project.run()
    rows = customers().assign(key=lambda r: r.id, a=lambda r: r.age, b=lambda r: r.spend)
    made = Project(tmp_path_factory.mktemp("other")).write(rows)
    made.rows = rows
    return made.set(output=str(project.folder / "output"))


@pytest.mark.parametrize("name", [None, "upsell"])
@pytest.mark.parametrize("difference", ["the id", "the classes", "other features"])
def test_another_project_is_told_by_its_ids_classes_or_features(project, other, difference, name):
    if difference == "the id":
        other.set(id=["key"]).adopt()
    else:
        other.adopt(classifier(3) if "classes" in difference else trained(other.rows, ["a", "b"]))
    before = project.scores()

    for on in (DAY, day(1)):
        with pytest.raises(
            SettingsError, match=f"another project's: its last night had {difference}"
        ):
            other.set(name=name).run(on, model="current")

    assert project.scores().equals(before)
    assert project.run(day(1)).scored.nights


def test_a_project_that_ships_only_its_retrained_bundle_goes_on(project, other):
    other.adopt(trained(other.rows, ["age", "spend", "a", "b"]))

    assert other.run(day(1)).scored.nights


def test_a_named_project_may_change_its_features_and_its_id(project, other):
    project.set(name="churn").run()
    other.set(name="churn").adopt(trained(other.rows, ["a", "b"]))

    assert other.run(day(1)).scored.nights
    assert other.set(id=["key"]).run(day(2)).scored.nights


@pytest.mark.parametrize("kind", KINDS)
def test_a_rerun_that_drops_most_ids_needs_replace(project, request, kind):
    project.set(output=location(request, kind)).run()

    with pytest.raises(DataError, match=r"600 scores, and this run would drop 60%.*--replace"):
        project.write(customers().assign(id=lambda rows: rows.id + 360)).run()

    assert project.sql("select max(id) from scores").item() == 599
    assert project.write(customers(300)).run().scored.nights
    assert project.write(customers(7)).run(replace=True).scored.nights


@pytest.mark.parametrize("has_later_dates", [False, True])
def test_todays_snapshot_replaces_an_old_date_only_when_told_to(project, has_later_dates):
    for n in (0, 40)[: 1 + has_later_dates]:
        project.run(day(n))
    before = project.scores()
    project.write(customers(seed=1))

    with pytest.raises(SettingsError, match=r"today's rows would take their place.*--replace"):
        project.run(DAY, as_of=DAY if has_later_dates else day(40))

    assert project.scores().equals(before)
    assert project.run(DAY, as_of=day(40), replace=True).scored.nights


def test_a_retry_needs_no_replace(project):
    project.run(DAY)

    assert project.write(customers(seed=1)).run(DAY, as_of=day(1)).scored.nights
    assert project.run(DAY, as_of=day(40)).scored.nights  # it gives the same scores again
