"""Commands that look into the output and the model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import truerate
from truerate.cli import printing
from truerate.cli.common import Config, Version, command, option, pairs, settings
from truerate.cli.nights import End, Output, Start
from truerate.report.tables import Table
from truerate.report.terminal import print_csv, print_table

MOST_ROWS = 500  # in a table for the eye; CSV and JSON have them all


@command(lambda result: printing.say(f"Wrote {result['path']}"))
def report(
    path: Annotated[Path, typer.Argument()] = Path("report.html"),
    start: Start = None,
    end: End = None,
    output: Output = None,
    config: Config = None,
) -> object:
    """Write the monitoring report as one HTML file."""
    return {
        "path": truerate.write_report(
            settings(config, output=output), path=path, start=start, end=end
        )
    }


def _show_explanation(result: Any) -> None:
    printing.explanation(result)
    if not isinstance(result, list) and result.reasons:
        print_table(Table.of("As reasons", map(asdict, result.reasons)))


@command(_show_explanation)
def explain(
    id_: Annotated[
        list[str] | None,
        option("Explain this row. Repeat it for each id column.", "--id", metavar="VALUE"),
    ] = None,
    date: Annotated[str | None, option("[default: the last date scored]", metavar="DATE")] = None,
    data: Annotated[str | None, option("Take SHAP values over these rows.", metavar="FILE")] = None,
    model: Version = None,
    output: Output = None,
    config: Config = None,
) -> object:
    """Show feature importances, or why one row got its class.

    Example: truerate explain --id 230400 --date 2013-09-07
    """
    chosen = settings(config, output=output)
    if id_:
        return truerate.explain_row(id_, chosen, date=date)
    return truerate.explain(chosen, data=data, date=date, model=model)


@dataclass(frozen=True)
class Answer:
    frame: Any
    as_csv: bool

    def show(self) -> None:
        if self.as_csv:
            print_csv(self.frame.columns, self.frame.iter_rows())
            return
        print_table(Table("", self.frame.columns, self.frame.head(MOST_ROWS).rows()))
        if len(self.frame) > MOST_ROWS:
            printing.say(f"These are {MOST_ROWS} of {len(self.frame):,} rows. --csv prints all.")


@command(Answer.show, as_data=lambda answer: answer.frame.to_dicts())
def query(
    sql: Annotated[
        str,
        typer.Argument(
            help="SQL, a .sql file, or one of class_shares, compare_versions, drift, "
            "drift_by_month, drift_by_week, history, latest, latest_estimates, lift, top, "
            "vintages and worst_segments."
        ),
    ],
    param: Annotated[
        list[str] | None, option("A value for $NAME. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    csv: Annotated[bool, option("Print CSV.", "--csv")] = False,
    output: Output = None,
    config: Config = None,
) -> object:
    """Run SQL over the output tables, wherever they live.

    Example: truerate query "select * from monitoring where status != 'ok'"
    """
    from truerate.api.insight import run_query

    return Answer(run_query(sql, settings(config, output=output), pairs(param)), csv)


COMMANDS = report, explain, query
