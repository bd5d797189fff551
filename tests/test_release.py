"""The installed package, the demo, and what earlier releases stored."""

import ctypes
import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import truerate
from tests.projects import finished
from tests.servers import program
from truerate import SettingsError
from truerate.cli.app import app

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_the_demo_runs_from_a_wheel_with_no_extras_and_finds_the_autumns_drift(tmp_path):
    def uv(*arguments):
        subprocess.run([program("uv"), "--quiet", *arguments], cwd=ROOT, check=True)

    uv("build", "--out-dir", tmp_path)
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv(
        "export",
        "--frozen",
        "--no-dev",
        "--no-emit-project",
        "--no-hashes",
        "-o",
        tmp_path / "locked.txt",
    )
    uv(
        "pip",
        "install",
        "--python",
        tmp_path / "venv",
        "-c",
        tmp_path / "locked.txt",
        *tmp_path.glob("*.whl"),
    )

    def installed(*arguments):
        return subprocess.run(
            [tmp_path / "venv/bin/truerate", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    demo = json.loads(installed("demo", "--json").stdout)

    may = demo["by_month"][0]
    assert abs(may["predicted"] - may["actual"]) < abs(may["uncalibrated"] - may["actual"]) / 4
    openings = [line for line in demo["alerts"] if "no longer" not in line]
    assert len(openings) <= 3
    assert any(
        "overestimates" in line and line.endswith(".") and "2013-09" in line[-12:]
        for line in openings
    )
    lacking = installed("run", "--config", "truerate-demo", "--output", "s3://bucket")
    assert (lacking.returncode, "pip install '.[s3]'" in lacking.stderr) == (2, True)


def test_a_night_imports_no_training_library(project):
    process = project.start("run", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.split("|")[-1].strip() for line in finished(process).stderr.splitlines()}

    assert "llvmlite" in imported
    assert not [
        name for name in imported if name.startswith(("truerate.importing", "truerate.training"))
    ]
    assert not imported & {"lightgbm", "xgboost", "sklearn", "scipy", "polars", "pandas.core"}


def test_a_terminal_gets_a_progress_bar(project):
    ours, theirs = pty.openpty()
    project.cli("models")
    command = [sys.executable, "-m", "truerate", "score"]

    subprocess.run(
        command, cwd=project.folder, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True
    )

    shown = b""
    while select.select([ours], [], [], 0.2)[0]:  # one read gives at most 4 KB
        shown += os.read(ours, 1 << 16)
    assert re.search(r"Scoring \S+ .*━.* 600", shown.decode())
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("name", [command.name for command in app.registered_commands])
def test_every_command_has_help(name):
    listed, own = (CliRunner().invoke(app, [*words, "--help"]) for words in ([], [name]))

    assert re.search(rf"^  {name} +\w", listed.output, re.MULTILINE)
    assert own.exit_code == 0
    for option in typer.main.get_command(app).commands[name].params:
        if option.opts[0].startswith("--"):
            assert option.help and option.opts[0] in own.output, option.name


def test_init_overwrites_nothing(tmp_path):
    truerate.init(tmp_path)
    (tmp_path / "sql/labels.sql").write_text("mine")

    with pytest.raises(SettingsError, match=r"would overwrite .*labels\.sql"):
        truerate.init(tmp_path)


def test_a_bundle_and_an_output_in_format_1_open_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests/format_1", tmp_path / "project")
    stored = pl.read_parquet(folder / "output/scores/score_date=2024-03-01").sort("id")
    rows = pl.read_parquet(folder / "rows.parquet").filter(pl.col("score_date").dt.day() == 1)

    for version in truerate.models(folder):
        assert len(truerate.load(folder, version.version).score(rows)) == len(rows)
    again = truerate.load(folder, stored["model_version"][0]).score(rows.sort("id"))
    assert again["margin"].equals(stored["margin"])
    assert again["probability"].to_list() == pytest.approx(
        stored["probability"].to_list(), abs=1e-14
    )

    result = truerate.run(folder, date="2024-03-04", as_of="2024-03-05")

    assert [row["status"] for row in result.monitored.figures] == ["overestimates"]
    assert not result.monitored.events  # the stored episode goes on
    assert truerate.query("from scores", folder)["score_date"].n_unique() == 4
    assert (
        "an alert has been open"
        in truerate.write_report(folder, path=tmp_path / "r.html").read_text()
    )


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize(
    "version",
    ["v1", "v2", "v3", "v4", "v5"],
    ids=["logistic", "forest", "catboost", "folds of margins", "folds of probabilities"],
)
def test_a_pickle_in_format_1_scores_as_it_did(version):
    folder = ROOT / "tests/format_1_pickles"
    then = pl.read_parquet(folder / "scored.parquet")

    now = truerate.load(folder / "artifacts", version).score(then)

    for name in ("probability", "margin"):
        assert now[name].to_list() == pytest.approx(then[f"{version}_{name}"].to_list(), abs=1e-12)


def test_a_ban_on_executable_memory_gets_a_message_and_no_crash(project):
    def deny_write_execute():
        """Do what systemd's MemoryDenyWriteExecute does. It needs Linux 6.3."""
        set_mdwe, refuse_exec_gain = 65, 1
        if ctypes.CDLL(None).prctl(set_mdwe, refuse_exec_gain, 0, 0, 0):
            raise OSError

    try:
        failed = project.cli("score", preexec_fn=deny_write_execute)
    except subprocess.SubprocessError:
        pytest.skip("this kernel cannot deny executable memory")

    assert (failed.returncode, "MemoryDenyWriteExecute" in failed.stderr) == (2, True)
