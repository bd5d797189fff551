"""The manual's commands run, and its settings and columns are the real ones."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import truerate
from truerate.cli.app import app
from truerate.settings import Decision, Settings, SourceSettings, Train
from truerate.warehouse.output.tables import OWNER, SCHEMAS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BOOKKEEPING = {"open_dates", "run_details", "notifications", "notices", "latest_attempts"}
BOOKKEEPING |= {"outlooks", OWNER}


def blocks(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


def first_column(page, after):
    """Return the names in the first column of the first table after some text."""
    text = (ROOT / "docs" / page).read_text().split(after, 1)[1]
    rows = re.search(r"^\|---.*\n((\|.*\n)+)", text, re.MULTILINE)[1].splitlines()
    return {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}


@pytest.fixture
def clone(tmp_path):
    for folder in ("sql", "artifacts", "job/truerate/example"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "truerate.toml", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
@pytest.mark.slow
def test_every_example_runs(page, clone):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if page.name == "README.md":
        write_own_model(clone)

    for language, code in blocks(page):
        if language == "toml":
            (clone / "example.toml").write_text(code)
            assert holds(Settings.load(clone / "example.toml").model_dump(), tomllib.loads(code))
            continue
        command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
        ended = subprocess.run(command, cwd=clone, env=env, capture_output=True, text=True)
        assert ended.returncode == 0, f"{code}\n{ended.stderr}"


def holds(loaded, written):
    """Tell whether settings have every value that an example writes."""
    if isinstance(written, dict):
        return all(holds(loaded[name], value) for name, value in written.items())
    if isinstance(loaded, dict):  # a source, given by its address alone
        return loaded["uri"] == written
    return loaded == (tuple(written) if isinstance(written, list) else written)


def write_own_model(folder):
    from tests.projects import classifier, customers

    classifier().booster_.save_model(folder / "model.txt")
    customers(seed=1).to_parquet(folder / "holdout.parquet")
    customers().to_parquet(folder / "customers.parquet")


@pytest.mark.parametrize(
    ("page", "after", "model"),
    [
        ("reference.md", "## Settings", Settings),
        ("reference.md", "| In `[train]`", Train),
        ("calibration.md", "| In `[decision]`", Decision),
        ("deployment.md", "| In a source", SourceSettings),
    ],
)
def test_the_documented_settings_are_the_real_ones(page, after, model):
    assert first_column(page, after) == set(model.model_fields)


def test_the_documented_commands_are_the_real_ones():
    assert first_column("reference.md", "## Commands\n") == {
        c.name for c in app.registered_commands
    }


def test_the_documented_columns_are_the_real_ones(clone):
    truerate.run(clone, date="2013-09-10")

    for table in {"scores", *SCHEMAS} - BOOKKEEPING - {"ranking_alerts"}:
        real = set(truerate.query(f"from {table}", clone).columns)
        assert first_column("tables.md", f"## `{table}`") == real - {
            "score_date",
            "flight_id",
            "origin",
        }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub("[`?]", "", each.lower()).replace(" ", "-") for each in headings
            ]
