"""The simulated churn example."""

from datetime import timedelta

import pytest

import truerate
from tests.projects import finished, start


@pytest.mark.slow
def test_the_churn_demo_warns_weeks_before_it_alerts_and_can_be_run_again(tmp_path):
    printed = finished(start("demo", "--example", "churn", cwd=tmp_path))
    folder = tmp_path / "truerate-demo-churn"
    runs = truerate.query("from runs", folder)

    demo = truerate.demo(folder, example="churn")

    assert printed.returncode == 0, printed.stderr
    assert demo.shift_began < demo.first_warned <= demo.shift_began + timedelta(weeks=3)
    assert demo.first_warned + timedelta(weeks=4) <= demo.first_alerted
    assert "underestimates" in demo.warning and "underestimates" in demo.alert
    for said in ("simulated", demo.shift_began, demo.first_warned, demo.first_alerted):
        assert str(said) in printed.stdout
    assert "Simulated churn" in demo.report.read_text("utf-8")
    assert len(truerate.query("from estimates", folder)) > 0
    assert len(truerate.query("from runs", folder)) == len(runs)
    assert len(truerate.models(folder)) == 1
