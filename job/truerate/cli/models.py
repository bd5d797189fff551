"""Commands that make projects and models."""

import logging
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import truerate
from truerate.cli import printing
from truerate.cli.common import (
    Config,
    Data,
    MethodOption,
    Promote,
    Version,
    command,
    names,
    option,
    pairs,
    settings,
)

Rule = Annotated[
    Literal["argmax", "threshold", "costs", "per_class", "macro_f1"] | None,
    option("The decision rule."),
]
Threshold = Annotated[float | None, option("Assign the positive class from here up.", metavar="P")]
Positive = Annotated[
    str | None, option("Of two classes, the one that `probability` is about.", metavar="CLASS")
]
RequiredData = Annotated[
    str,
    option(
        "A query or data file with the features, and `label` unless events give it.", metavar="FILE"
    ),
]


@command(printing.demo)
def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="By default truerate-demo, or truerate-demo-churn.")
    ] = None,
    example: Annotated[
        Literal["flights", "churn"], option("Real flights, or simulated churn over 60 days.")
    ] = "flights",
) -> object:
    """Run an example from training to report.

    Example: truerate demo --example churn
    """
    logging.getLogger("truerate").setLevel(logging.ERROR)  # 245 nights would say too much
    return truerate.demo(folder, example=example)


@command(printing.files)
def init(folder: Annotated[Path, typer.Argument()] = Path()) -> object:
    """Write a commented project for your own data."""
    return truerate.init(folder)


@command(printing.made)
def import_(
    model: Annotated[
        str,
        typer.Argument(
            help="A booster's file, a .skops file, a pickle that you trust, or an MLflow folder or "
            "address, such as models:/churn@champion."
        ),
    ],
    data: Data = None,
    method: MethodOption = None,
    calibrator: Annotated[Path | None, option("A calibrator's pickle or .skops file.")] = None,
    calibrator_input: Annotated[
        Literal["probability", "margin", "log_odds"] | None,
        option("What the saved calibrator was fitted on."),
    ] = None,
    features: Annotated[str | None, option("The features' names, in order.", metavar="A,B")] = None,
    classes: Annotated[
        str | None, option("The classes, in the model's order.", metavar="A,B")
    ] = None,
    levels: Annotated[Path | None, option("JSON with each categorical feature's levels.")] = None,
    missing: Annotated[float | None, option("The value that XGBoost read as missing.")] = None,
    rounds: Annotated[
        int | None, option("Use this many rounds, whatever the best iteration.", metavar="N")
    ] = None,
    expect: Annotated[
        str | None,
        option(
            "Refuse unless it gives the probabilities in this column of --data.", metavar="COLUMN"
        ),
    ] = None,
    trust: Annotated[
        str | None, option("Further types that a .skops file may load.", metavar="A,B")
    ] = None,
    positive: Positive = None,
    rule: Rule = None,
    threshold: Threshold = None,
    promote: Promote = False,
    config: Config = None,
) -> object:
    """Make a bundle from a saved model.

    Example: truerate import model.txt --data holdout.parquet
    """
    from truerate.columns.classes import parse_classes

    return truerate.import_model(
        model,
        settings(config, positive=positive, decision={"rule": rule, "threshold": threshold}),
        data=data,
        method=method,
        calibrator=calibrator,
        features=names(features),
        classes=parse_classes(names(classes)),
        levels=levels,
        missing=missing,
        rounds=rounds,
        calibrator_input=calibrator_input,
        expect=expect,
        trust=names(trust),
        promote=promote,
    )


@command(printing.made)
def train(
    data: Data = None,
    library: Annotated[Literal["lightgbm", "xgboost"] | None, option("[default: lightgbm]")] = None,
    method: MethodOption = None,
    time_column: Annotated[
        str | None, option("Split by this column, and not at random.", metavar="NAME")
    ] = None,
    class_weight: Annotated[Literal["none", "balanced"] | None, option("[default: none]")] = None,
    weight_power: Annotated[float | None, option("Damp balanced weights: 0 to 1.")] = None,
    scale_pos_weight: Annotated[float | None, option("The positive class's weight.")] = None,
    prune: Annotated[bool, option("Drop features correlated above 0.85.", "--prune")] = False,
    tune: Annotated[bool, option("Search for parameters with Optuna.", "--tune")] = False,
    trials: Annotated[int | None, option("Trials of the search. [default: 40]")] = None,
    tune_seconds: Annotated[float | None, option("Its time limit.")] = None,
    param: Annotated[
        list[str] | None, option("A booster parameter. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    seed: Annotated[int | None, option("[default: 0]")] = None,
    compare: Annotated[bool, option("Compare libraries, and save nothing.", "--compare")] = False,
    positive: Positive = None,
    rule: Rule = None,
    threshold: Threshold = None,
    promote: Promote = False,
    config: Config = None,
) -> object:
    """Train and calibrate a model on the training rows.

    Example: truerate train --time-column signup_date --tune
    """
    options = {
        "library": library,
        "method": method,
        "time_column": time_column,
        "class_weight": class_weight,
        "weight_power": weight_power,
        "scale_pos_weight": scale_pos_weight,
        "prune": prune or None,
        "tune": tune or None,
        "trials": trials,
        "tune_seconds": tune_seconds,
        "seed": seed,
        "parameters": {name: _typed(value) for name, value in pairs(param).items()},
    }
    chosen = settings(
        config, positive=positive, train=options, decision={"rule": rule, "threshold": threshold}
    )
    return (
        truerate.compare(chosen, data=data)
        if compare
        else truerate.train(chosen, data=data, promote=promote)
    )


def _typed(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return text


@command(printing.made)
def calibrate(
    data: RequiredData,
    method: MethodOption = None,
    rule: Rule = None,
    threshold: Threshold = None,
    model: Version = None,
    promote: Promote = False,
    config: Config = None,
) -> object:
    """Refit the calibrator and rule, as a new version.

    Example: truerate calibrate --data recent.parquet --method isotonic
    """
    chosen = settings(config, decision={"rule": rule, "threshold": threshold})
    return truerate.calibrate(data, chosen, method=method or "auto", model=model, promote=promote)


@command(printing.evaluation)
def evaluate(
    data: RequiredData,
    html: Annotated[Path | None, option("Also write a page with charts here.")] = None,
    model: Version = None,
    config: Config = None,
) -> object:
    """Measure and diagnose a model on labelled rows.

    Example: truerate evaluate --data test.parquet --html evaluation.html
    """
    return truerate.evaluate(data, settings(config), model=model, html=html)


COMMANDS = demo, init, import_, train, calibrate, evaluate
