"""`prune` deletes only settled dates' scores, and everything else goes on working."""

import subprocess

import pytest

import truerate
from tests.outputs import KINDS, location
from tests.projects import customers, day
from truerate.warehouse.output.output import Output


def scored_days(project, table="scores"):
    return sorted(set(project.sql(f"select score_date from {table}")["score_date"]))


def with_history(project, n_days):
    """Every date but the last two is settled."""
    project.write_days([customers(seed=seed) for seed in range(n_days + 1)]).set(restatement_days=2)
    project.backfill(n_days)
    return project


@pytest.mark.parametrize("kind", KINDS)
def test_settled_scores_go_and_monitoring_stays(watched, request, kind):
    project = with_history(watched.set(output=location(request, kind)), 3)
    project.run(day(0), as_of=day(3))  # a second attempt
    truerate.score(project.settings, date=day(0), shadow="v1")
    figures, drift = project.overall(), project.sql("drift")
    attempts = f"select distinct run_id from feature_histograms where score_date = '{day(0)}'"

    plan = truerate.prune(project.settings, before=day(9))

    assert [tuple(vars(each).values()) for each in plan.dates] == [(day(0), 600, 600)]
    assert list(plan.kept) == [day(1), day(2)]
    assert len(scored_days(project)) == 3
    assert len(project.sql(attempts)) == 2

    assert truerate.prune(project.settings, before=day(9), delete=True).dates == plan.dates

    assert scored_days(project) == [day(1), day(2)]
    assert scored_days(project, "shadow_scores") == []
    assert len(project.sql(attempts)) == 1
    assert project.sql("drift")["n_rows"].equals(drift["n_rows"])
    project.monitor(day(3), start=day(0), end=day(2))
    assert project.overall().head(1).equals(figures.head(1))


def test_an_interrupted_prune_is_finished_by_the_next_and_the_job_goes_on(watched, monkeypatch):
    project, delete = with_history(watched, 5), Output.delete

    def delete_and_stop(*arguments):
        delete(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Output, "delete", delete_and_stop)
        with pytest.raises(KeyboardInterrupt):
            truerate.prune(project.settings, before=day(3), delete=True)
    refused = project.cli("prune", "--before", day(3), stdin=subprocess.DEVNULL)

    assert refused.returncode == 2
    assert "1,200 scores" in refused.stdout
    assert len(scored_days(project)) == 4
    assert project.cli("prune", "--before", day(3), "--yes").returncode == 0
    assert scored_days(project) == [day(3), day(4)]
    assert truerate.status(project.settings, as_of=day(4)).state == "ok"
    assert truerate.write_report(project.settings, path=project.folder / "report.html").exists()
    assert truerate.recalibrate(project.settings, as_of=day(5)).fitted_on[0] == day(3)
    assert project.run(day(5)).scored.n_rows == 600


def test_another_projects_output_is_refused(project):
    project.set(name="churn").run()

    with pytest.raises(truerate.SettingsError, match="belongs to the project churn"):
        truerate.prune(project.set(name="fraud").settings, before=day(9), delete=True)
