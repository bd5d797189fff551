"""`run --dry-run` finds what a night would, and leaves nothing behind."""

import re
from uuid import uuid4

import pytest

from tests.outputs import location
from tests.projects import FEATURES, classifier, customers, day
from tests.servers import execute
from truerate import DataError, TruerateError
from truerate.cli import printing
from truerate.project import open_project
from truerate.warehouse.output.tables import TABLES


@pytest.mark.parametrize("kind", ["parquet", "duckdb", "delta"])
def test_a_dry_run_changes_no_byte_even_when_it_fails(watched, request, kind, capsys):
    def files():
        return {p: p.is_file() and p.read_bytes() for p in watched.folder.rglob("*")}

    watched.set(output=location(request, kind), name="churn", metrics="metrics.prom")
    before = files()
    printing.run(watched.run(dry_run=True))
    assert files() == before
    mean = classifier().predict_proba(customers()[FEATURES])[:, 1].mean()
    assert f"1 {mean:.2%}" in capsys.readouterr().out

    watched.run()
    before = watched.write(customers().astype({"id": str})) and files()
    with pytest.raises(DataError, match="change the type"):
        watched.run(day(1), dry_run=True)
    assert files() == before


def test_a_dry_run_needs_the_labels_columns(watched):
    with pytest.raises(DataError, match="lacks the column label"):
        watched.write(customers().drop(columns="label")).run(dry_run=True)


@pytest.mark.parametrize("kind", ["s3", "delta on s3", "postgres"])
def test_a_dry_run_makes_no_table_on_a_server(watched, request, kind):
    watched.set(output=location(request, kind), name="churn")

    assert watched.cli("run", "--dry-run").returncode == 0

    with open_project(watched.settings) as project:
        assert [table for table in TABLES if project.output.columns(table) is not None] == []


def test_a_dry_run_finds_that_its_user_may_not_write(watched, postgres):
    execute(postgres, f"create role {(reader := f'reader_{uuid4().hex}')} login password 'x'")
    watched.set(output=re.sub("//[^@]*@", f"//{reader}:x@", postgres))

    with pytest.raises(TruerateError, match="may not write"):
        watched.run(dry_run=True)
