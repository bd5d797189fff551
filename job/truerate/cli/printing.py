"""Each result, for a person."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from truerate.cli.backfills import backfill_summary
from truerate.report.tables import Table, importance_tables
from truerate.report.terminal import print_table, printable

if TYPE_CHECKING:
    from pathlib import Path

    from truerate.api.bundles import Made
    from truerate.api.nights import MonitorResult, RunResult
    from truerate.api.starters import ChurnDemo, Demo
    from truerate.explaining.importance import Importance
    from truerate.explaining.scored_rows import RowExplanation
    from truerate.health.findings import Health
    from truerate.monitoring.recalibration import Recalibration
    from truerate.scoring.dates import Scored
    from truerate.scoring.dry_runs import DryRun
    from truerate.training.evaluation import Evaluation

MOST_LINES = 10


def say(*lines: object) -> None:
    for line in lines:
        print(printable(str(line)))


def records(result: list[Any]) -> None:
    print_table(Table.of("", map(asdict, result))) if result else say("There are none yet.")


def files(paths: list[Path]) -> None:
    say(*(f"Wrote {path}" for path in paths), f"Next, edit {paths[0]}.")


def evaluation(result: Evaluation) -> None:
    from truerate.report.evaluation_tables import evaluation_tables

    for table in evaluation_tables(result):
        print_table(table)
    say("Diagnosis", *(f"- {line}" for line in [*result.notes, *result.diagnosis]))
    say(*(f"Warning: {line}" for line in result.warnings))


def made(result: Made | list[Any]) -> None:
    if isinstance(result, list):
        return records(result)
    if result.evaluation:
        evaluation(result.evaluation)
    use = "It is current." if result.is_current else f"To use it: truerate promote {result.version}"
    say(f"Saved {result.version} (calibrator: {result.method}; rule: {result.rule}). {use}")
    say(*result.notes)
    if result.fallback_reason:
        say(f"Its own library will score it, slowly, because {result.fallback_reason}.")
    return None


def scored(result: Scored) -> None:
    nights = result.nights
    when = f"on {nights[0].score_date}" if len(nights) == 1 else f"on {len(nights)} dates"
    versions = ", ".join(dict.fromkeys(night.model_version for night in nights))
    shadows = Counter(version for night in nights for version in night.shadows)
    is_shadow = any(night.model_version in night.shadows for night in nights)
    where = " in shadow" if is_shadow else ""
    say(f"Scored {result.n_rows:,} rows{where} {when}{versions and ' with '}{versions}.")
    for version, n_dates in () if is_shadow else shadows.items():
        on = f" on {n_dates} of them" if len(nights) > 1 else ""
        say(f"The challenger {version} was scored in shadow{on}.")


def dry_run(result: DryRun) -> None:
    def shares(by_class: dict[str, float]) -> str:
        return ", ".join(f"{name} {share:.2%}" for name, share in by_class.items())

    for night in result.nights:
        rows = f"{night.n_rows:,} rows on {night.score_date}"
        say(
            f"Would publish {rows} with {night.model_version}.",
            f"  Predicted mean by class: {shares(night.predicted_mean)}",
            f"  Rows assigned to each class: {shares(night.class_shares)}",
            *(f"  Would score {version} in shadow." for version in night.shadows),
        )
    say("Nothing was written or posted. Not checked:", *(f"- {n}" for n in result.not_checked))


def monitored(result: MonitorResult) -> None:
    if len(result.figures) > MOST_LINES and len({row["score_date"] for row in result.figures}) > 2:
        say(*backfill_summary(result.figures, result.events))
        health(result.health)
        return
    for row in result.figures:
        is_labelled = row["gap"] is not None
        predicted = row["predicted_mean_labelled" if is_labelled else "predicted_mean"]
        actual = f", actual {row['actual_rate']:.2%}" if is_labelled else ""
        say(
            f"{row['score_date']} class {row['class']}: predicted "
            f"{predicted:.2%}{actual} ({row['status']})"
        )
    health(result.health)


def health(result: Health) -> None:
    say(f"Status{f' of {result.name}' if result.name else ''}: {result.state}. {result.message}")
    others = [each for each in result.findings if each.message != result.message]
    say(*(f"- {each.kind}: {each.message}" for each in others), *(f"- {n}" for n in result.notes))


def recalibration(result: Recalibration) -> None:
    say(
        "Fitted on {} to {}, and judged on {} to {}: ".format(*result.fitted_on, *result.judged_on)
        + f"log loss {result.new_log_loss:.4f} against the current {result.current_log_loss:.4f}."
    )
    use = "It is current." if result.promoted else f"To use it: truerate promote {result.version}"
    say(
        f"Saved {result.version}. {use}" if result.version else "It is no better, and is not saved."
    )


def run(result: RunResult | DryRun) -> None:
    from truerate.scoring.dry_runs import DryRun

    if isinstance(result, DryRun):
        dry_run(result)
        return
    scored(result.scored)
    monitored(result.monitored)
    if result.recalibration:
        recalibration(result.recalibration)


def explanation(result: list[Importance] | RowExplanation) -> None:
    if isinstance(result, list):
        for table in importance_tables(result, 20):
            print_table(table)
        return
    total = result.base_margin + sum(each.shap for each in result.contributions)
    explained = {
        "margin": f"a margin of {result.margin:.3f}",
        "probability": f"the model's own probability of {total:.3f}",
        "mean_margin": f"a mean margin of {total:.3f} among its folds",
    }
    say(
        f"On {result.score_date}, {result.model_version} assigned {result.predicted_class}. Class "
        f"{result.explained_class} had probability {result.probability:.2%}, from "
        f"{explained[result.sums_to]}: a base of {result.base_margin:.3f}, plus these."
    )
    records(result.contributions[:20])


def demo(result: Demo | ChurnDemo) -> None:
    from truerate.api.starters import ChurnDemo

    _churn_demo(result) if isinstance(result, ChurnDemo) else _flights_demo(result)


def _churn_demo(result: ChurnDemo) -> None:
    say(
        "These subscribers are simulated. A model learnt from their cancellations who will leave "
        "within 60 days. Then it scored them every Monday.\n",
        f"{result.shift_began}  A simulated price rise makes customers cancel more often.",
    )
    for name, day, message in (
        ("early warning", result.first_warned, result.warning),
        ("rate alert", result.first_alerted, result.alert),
    ):
        if day:
            say(f"{day}  The {name}, after {(day - result.shift_began).days} days: {message}")
        else:
            say(f"No {name} came.")
    say(f"\nOpen {result.report}")


def _flights_demo(result: Demo) -> None:
    first = result.by_month[0]
    say(
        "A class-weighted model was trained on January to March, and calibrated on April.",
        f"In May, {first['actual']:.1%} of flights were late. It predicted "
        f"{first['uncalibrated']:.1%} before calibration and {first['predicted']:.1%} after.\n",
    )
    print_table(Table.of("Share of flights that are late", result.by_month))
    say("Alerts", *(f"- {line}" for line in result.alerts), f"\nOpen {result.report}")
