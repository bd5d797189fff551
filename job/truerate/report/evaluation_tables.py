"""The tables of an evaluation, for the terminal and the page."""

from truerate.calibration.metrics import Bin
from truerate.report.formats import count, percent, points
from truerate.report.tables import Table
from truerate.training.evaluation import Evaluation

MOST_BINNED = 8  # classes; `--json` has the bins of all

_SCORES = {"auc": "AUC", "ks": "KS", "brier": "Brier", "log_loss": "Log loss"}
_SHARES = {
    "ece": "ECE",
    "accuracy": "Accuracy",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "uncertain_share": "Left uncertain",
}


def evaluation_tables(evaluation: Evaluation) -> list[Table]:
    binned = evaluation.outputs[:MOST_BINNED]
    n_more = len(evaluation.outputs) - len(binned)
    cut = f"--json has the bins of {n_more} more classes." if n_more else ""
    return [
        _metrics(evaluation),
        _means(evaluation),
        _worst_bins(evaluation),
        _assigned(evaluation),
        _confusion(evaluation),
        *(_bins(evaluation, code, note=cut if code == binned[-1] else "") for code in binned),
    ]


def _metrics(evaluation: Evaluation) -> Table:
    stages = evaluation.before, evaluation.after
    scores = [(title, *(getattr(s, name) for s in stages)) for name, title in _SCORES.items()]
    shares = [
        (title, *(percent(getattr(s, name)) for s in stages)) for name, title in _SHARES.items()
    ]
    return Table(
        f"{evaluation.n_rows:,} rows, before and after calibration ({evaluation.method})",
        ("", "before", "after"),
        scores + shares,
    )


def _means(evaluation: Evaluation) -> Table:
    return Table(
        "Predicted mean against actual rate",
        ("class", "before", "after", "actual"),
        [
            (name, *map(percent, (old.predicted_mean, new.predicted_mean, new.actual_rate)))
            for name, old, new in evaluation.by_class
        ],
    )


def _worst_bins(evaluation: Evaluation) -> Table:
    def cells(worst: Bin) -> tuple[object, ...]:
        return _span(worst), points(worst.gap, at=worst.predicted_mean)

    return Table(
        "The bin with the surest gap (actual minus predicted)",
        ("class", "bin before", "gap before", "bin after", "gap after"),
        [
            (name, *cells(old.worst_bin), *cells(new.worst_bin))
            for name, old, new in evaluation.by_class[evaluation.outputs.start :]
        ],
    )


def _assigned(evaluation: Evaluation) -> Table:
    return Table(
        f"Assigned classes: by argmax before, and by {evaluation.rule} after",
        (
            "class",
            "precision before",
            "recall before",
            "precision after",
            "recall after",
            "F1 after",
        ),
        [
            (name, *map(percent, (old.precision, old.recall, new.precision, new.recall, new.f1)))
            for name, old, new in evaluation.by_class
        ],
    )


def _confusion(evaluation: Evaluation) -> Table:
    names, counts = evaluation.classes, evaluation.after.confusion
    return Table(
        "Confusion after: actual class down, assigned class across",
        ("", *names, "uncertain"),
        [(name, *map(count, row)) for name, row in zip(names, counts, strict=True)],
    )


def _bins(evaluation: Evaluation, code: int, *, note: str) -> Table:
    def cells(each: Bin | None) -> tuple[object, ...]:
        if not each:
            return (None,) * 4
        gap = points(each.gap, at=each.predicted_mean)
        return count(each.count), percent(each.predicted_mean), percent(each.actual_rate), gap

    name, *stages = evaluation.by_class[code]
    before, after = ({each.low: each for each in scores.bins} for scores in stages)
    columns = ("rows", "predicted", "actual", "gap")
    return Table(
        f"Class {name} by bin of probability",
        ("bin", *(f"{column} {stage}" for stage in ("before", "after") for column in columns)),
        [
            (_span(each), *cells(before.get(low)), *cells(after.get(low)))
            for low, each in sorted((before | after).items())
        ],
        note,
    )


def _span(each: Bin) -> str:
    return f"{100 * each.low:.0f} to {each.high:.0%}"
