"""A dashboard or a dbt model can name any output table from the first night on."""

import duckdb
import pytest

import truerate
from tests.outputs import KINDS, location
from tests.projects import DAY, day
from truerate.project import open_project
from truerate.warehouse.output.tables import OWNER, SCHEMAS


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("command", [truerate.run, truerate.score])
def test_every_table_exists_after_the_first_night(project, request, kind, command):
    project.set(output=location(request, kind))

    command(project.settings, date=DAY, as_of=DAY)

    with open_project(project.settings) as opened:
        for table in SCHEMAS.keys() - {OWNER}:
            assert list(opened.output.columns(table)) == ["score_date", *SCHEMAS[table].names]
    assert project.sql("from alerts").is_empty()


def test_a_users_own_glob_finds_the_empty_table_and_later_its_rows(watched):
    def count():
        return duckdb.sql(f"select count(*) from '{watched.folder}/output/reliability/*/*.parquet'")

    watched.run()
    assert count().fetchall() == [(0,)]

    watched.monitor(day(1))
    assert count().fetchall() == [(len(watched.sql("from reliability")),)] != [(0,)]
