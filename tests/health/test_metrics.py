"""Metrics, on a real Pushgateway and under Prometheus's own checks."""

import re
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.projects import customers, day
from tests.servers import Server, free_ports, program
from truerate import DataError

DEPLOY = Path(__file__).parents[2] / "deploy"
NAME = 'churn/EU "é"'


@pytest.fixture
def gateway():
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def scrape():
        with urlopen(f"http://{address}/metrics") as page:
            return page.read().decode()

    command = [program("prometheus-pushgateway"), f"--web.listen-address={address}"]
    server = Server([*command, "--persistence.file="], scrape)
    server.url, server.scrape = f"http://{address}", scrape
    server.start()
    yield server
    server.stop()


def promtool(*arguments, given=None):
    done = subprocess.run(
        [program("promtool"), *arguments], input=given, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def values(text):
    """By name and by the one label that is not the project's."""
    samples = [each for metric in text_string_to_metric_families(text) for each in metric.samples]
    ours = [each for each in samples if each.name.startswith("truerate_")]
    assert {each.labels["project"] for each in ours} == {NAME}
    return {
        (
            each.name.removeprefix("truerate_"),
            *map(each.labels.get, {"state", "kind", "class"} & each.labels.keys()),
        ): each.value
        for each in ours
    }


@pytest.mark.parametrize("place", ["file", "gateway"])
def test_a_failure_changes_the_state_and_keeps_the_last_success(watched, request, place):
    if place == "file":
        metrics, read = "out/metrics.prom", (watched.folder / "out/metrics.prom").read_text
    else:
        metrics, read = (server := request.getfixturevalue("gateway")).url, server.scrape
    watched.set(name=NAME, metrics=metrics, schedule="30 3 * * 1").run(as_of=day(1))
    well = values(text := read())

    with pytest.raises(DataError):
        watched.write(customers().drop(columns="age")).run(day(1))

    failed = values(read())
    assert (well["state", "ok"], well["findings", "failed"], well["rows_scored",]) == (1, 0, 600)
    assert (failed["state", "attention"], failed["findings", "failed"]) == (1, 1)
    assert well["actual_rate", "1"] == pytest.approx(customers().label.mean())
    assert well["last_success_timestamp_seconds",] == pytest.approx(time.time(), abs=120)
    for kept in ("last_success_timestamp_seconds", "next_due_timestamp_seconds"):
        assert failed[kept,] == well[kept,]
    due = datetime.fromtimestamp(well["next_due_timestamp_seconds",], UTC)
    assert f"{due:%a %H:%M}" == "Mon 03:30"
    ours = "".join(line for line in text.splitlines(True) if "truerate_" in line)
    promtool("check", "metrics", given=ours)
    assert set(re.findall(r"truerate_\w+", (DEPLOY / "prometheus-rules.yaml").read_text())) <= set(
        re.findall(r"truerate_\w+", text)
    )


def test_the_shipped_rules_pass_their_unit_test():
    promtool("check", "rules", DEPLOY / "prometheus-rules.yaml")
    promtool("test", "rules", DEPLOY / "prometheus-rules.test.yaml")


@pytest.mark.parametrize("theirs", ["node_load1 0.5\n", "id,score\n1,0.5\n"])
def test_someone_elses_file_is_left_alone_and_costs_no_night(project, theirs):
    (path := project.folder / "node.prom").write_text(theirs)

    result = project.set(metrics="node.prom").run()

    assert "The metrics were not published" in result.monitored.warnings[0]
    assert path.read_text() == theirs


def test_a_gateway_that_is_down_costs_no_night_and_its_password_is_not_shown(project):
    project.set(metrics=f"http://ana:push-pw-3f9@127.0.0.1:{free_ports(1)[0]}")

    done = project.cli("run")

    assert done.returncode == 0 and "The metrics were not published" in done.stderr
    assert "push-pw-3f9" not in done.stderr + done.stdout
