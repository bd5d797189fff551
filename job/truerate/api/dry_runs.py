"""`run(dry_run=True)`. It goes around `nightly`, so that nothing is recorded or announced."""

from truerate.api.nightly import tables_used
from truerate.project import open_to_score
from truerate.scoring.dates import Period
from truerate.scoring.dry_runs import DryRun, try_period
from truerate.scoring.same_project import require_same_project
from truerate.settings import Settings
from truerate.warehouse.output.ownership import require_own_tables


def try_run(settings: Settings, period: Period, *, model: str | None, replace: bool) -> DryRun:
    version = model or "current"
    # Workers would stage their files in the output.
    with open_to_score(settings.model_copy(update={"scheduler": None}), version) as project:
        require_own_tables(project.output, tables_used(settings, "run"))
        require_same_project(project, version=version)
        result = try_period(project, period, model=model, replace=replace)
    left_out = {
        "The Dask cluster: the rows were scored here.": settings.scheduler,
        "The webhook.": settings.webhook,
        "The metrics.": settings.metrics,
        "Nightly recalibration.": settings.recalibrate_nightly,
        "Monitoring and alerts.": True,
    }
    result.not_checked += [what for what, is_set in left_out.items() if is_set]
    return result
