"""The page of `evaluate --html`."""

from truerate.report.evaluation_tables import evaluation_tables
from truerate.report.pages import charts
from truerate.report.pages.names import Names
from truerate.report.pages.rendering import render
from truerate.settings import Settings
from truerate.training.evaluation import Evaluation

_BEFORE = charts.Key("line", "before", "before calibration")
_AFTER = charts.Key("line", "predicted", "after calibration")


def evaluation_page(evaluation: Evaluation, settings: Settings) -> str:
    outputs = evaluation.by_class[evaluation.outputs.start :]
    names = Names([name for name, _, _ in outputs], settings.label_name)
    is_calibrated = evaluation.before.log_loss != evaluation.after.log_loss
    curves = [
        charts.reliability(
            names.heading(name),
            {_BEFORE: before.curve, _AFTER: after.curve}
            if is_calibrated
            else {_BEFORE: before.curve},
        )
        for name, before, after in outputs
    ]
    return render(
        "evaluation.html",
        settings,
        evaluation=evaluation,
        names=names,
        curves=curves,
        tables=evaluation_tables(evaluation),
    )
