"""A query on a partitioned lake opens only the partitions that it can use, and loses no row."""

import duckdb
import pytest

import truerate
from tests.projects import FEATURES, classifier, customers, day
from truerate.warehouse.queries.query import Query
from truerate.warehouse.session import open_session
from truerate.warehouse.stores.folders import open_folder

DAYS = [day(n) for n in range(-3, 6)]
DATES = {"score_date": day(1), "as_of": day(2)}
LAYOUTS = {
    "day": "day={0}",
    "number": "dt={0:%Y%m%d}",
    "nested": "year={0.year}/month={0.month}/d={0.day}",
    "text": "day={0}/city=New%20York",
}


def write_lake(project, layout, files=2):
    for n, each in enumerate(DAYS):
        for part in range(files):
            rows = customers(5, n).assign(id=lambda f, part=part: f.id + 5 * part, user=f"u{n}")
            rows["written"] = each
            project.write(rows, f"lake/{LAYOUTS[layout].format(each)}/part-{part}.parquet")


def read(project, text, source="lake"):
    """Return a query's rows, and how many files of the lake were opened for it."""
    project.set(sources={"lake": source}).query_file("features", text)
    with open_session(project.settings) as session:
        rows = Query.of(project.settings, "features").open_date(session, *DATES.values())
        found = rows.session.db.execute(f"from ({rows.select}) order by all").fetchall()
        return found, len(rows.pruned.get("lake", ())) or None


def duckdbs_own(project, text):
    db = duckdb.connect()
    files = f"{project.folder}/lake/**/*.parquet"
    db.execute(f"create view lake as from read_parquet('{files}', union_by_name = true)")
    *earlier, last = text.replace("$score_date", f"date '{day(1)}'").split(";")
    for statement in earlier:
        db.execute(statement)
    return db.execute(f"from ({last}) order by all").fetchall()


# With each query comes the number of partitions that it needs, or None for all.
@pytest.mark.parametrize(
    ("layout", "text", "n_partitions"),
    [
        ("day", "from lake where day = $score_date and age > 30", 1),
        ("day", "from lake where day between $score_date - 2 and $score_date", 3),
        ("day", "from lake where day in ($score_date, $score_date + 2)", 2),
        ("day", "with rows as (from lake) select id from rows where day = $score_date", 1),
        ("day", "from lake where day = $score_date + 900", 0),
        (
            "day",
            "select id, now.age - old.age from lake now join lake old using (id) "
            "where now.day = $score_date and old.day = $score_date - 1",
            2,
        ),
        ("day", "from (select id, day + 1 as day from lake) where day = $score_date", 1),
        ("day", "from lake where day = $score_date or age > 50", None),
        ("day", "from lake where written = $score_date", None),
        ("day", "from lake where user = 'u4'", None),
        ("day", "from lake where day = $score_date and id in (select max(id) from lake)", None),
        ("day", "from (select *, count(*) over () from lake) where day = $score_date", None),
        ("day", "from lake where day = (select max(day) from lake)", None),
        ("day", "create table t as from lake; from t where day = $score_date", None),
        ("number", "from lake where dt = strftime($score_date, '%Y%m%d')::int", 1),
        ("nested", "from lake where month = month($score_date) and d = day($score_date)", 1),
        ("nested", "from lake where make_date(year, month::int, d) = $score_date", None),
        ("text", "from lake where city = 'New York' and day = $score_date", 1),
    ],
)
def test_a_query_gives_duckdbs_rows_from_few_files(empty, layout, text, n_partitions):
    write_lake(empty, layout)

    rows, n_files = read(empty, text)

    assert rows == duckdbs_own(empty, text)
    # A file of the first partition and one of the last are always opened.
    assert n_files == (None if n_partitions is None else 2 * n_partitions + 2)


@pytest.mark.parametrize("source", ["lake/*/*.parquet", "lake/**/part-*", "lake/day=*"])
def test_a_glob_is_pruned_too(empty, source):
    write_lake(empty, "day")
    text = "from lake where day = $score_date"

    assert read(empty, text, source) == (duckdbs_own(empty, text), 4)


@pytest.mark.parametrize("value", ["__HIVE_DEFAULT_PARTITION__", "2024-03-0x"])
def test_a_partition_that_is_null_or_no_date_loses_no_rows(empty, value):
    write_lake(empty, "day")
    empty.write(customers(3), f"lake/day={value}/part-0.parquet")

    for text in ("from lake where day is null", "from lake where day::varchar > '2024-03-03'"):
        assert read(empty, text)[0] == duckdbs_own(empty, text)


@pytest.mark.parametrize("value", ["NULL", "null"])
def test_text_that_spells_null_means_what_it_does_to_duckdb(empty, value):
    for city in ("Aarhus", value, "Oslo", "zug"):
        empty.write(customers(3), f"lake/city={city}/part-0.parquet")

    for text in ("from lake where city is null", f"from lake where city = '{value}'"):
        assert read(empty, text)[0] == duckdbs_own(empty, text)


def test_files_that_differ_in_type_or_columns_are_not_misread(empty):
    write_lake(empty, "day")
    odd = customers(2).assign(id=[100, 101], age=[20.5, 30.25], extra="new")
    empty.write(odd, f"lake/day={day(1)}/part-9.parquet")

    for columns in ("id, age", "id, age, extra"):
        text = f"select {columns} from lake where day = $score_date"
        rows, _ = read(empty, text)

        assert rows == duckdbs_own(empty, text)
        assert [row[1] for row in rows[-2:]] == [20.5, 30.25]


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_features_labels_and_events_leave_other_dates_unopened(project, request, place):
    """A damaged file, outside the dates that are needed, would stop any of them."""
    rows, root = customers(), request.getfixturevalue("s3") if place == "s3" else project.folder
    with open_session(project.settings) as session:
        lake = open_folder(f"{root}/lake", session.patience)
    for n in (-400, -300, 0, 1, 2):
        content = b"PAR1 and no more" if n == -300 else rows.to_parquet()
        lake.write(f"day={day(n)}/part.parquet", content)
    project.set(sources={"lake": lake.root}, horizon_days=1)
    project.query_file("features", "select *, day as score_date from lake")
    project.query_file("labels", "select id, label from lake where day = $score_date")

    (by_labels,) = project.run(as_of=day(1)).monitored.figures
    project.set(labels=None).query_file(
        "events", "select id, day as event_date from lake where label = 1"
    )
    (by_events,) = truerate.monitor(
        project.settings, date=day(0), as_of=day(2), replace=True
    ).figures

    expected = classifier().predict_proba(rows[FEATURES])[:, 1].mean()
    assert by_labels["predicted_mean"] == pytest.approx(expected)
    assert by_labels["actual_rate"] == by_events["actual_rate"] == pytest.approx(rows.label.mean())
