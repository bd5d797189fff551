"""The HTML pages. Each is one file, with its scripts inside, and makes no request."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

import vl_convert

from truerate.errors import SettingsError
from truerate.explaining.importance import Importance
from truerate.health.findings import Health, State
from truerate.report import charts
from truerate.report.history import History
from truerate.report.tables import Table, cell, evaluation_tables, importance_tables
from truerate.training.evaluation import Evaluation
from truerate.warehouse.faults import explained

MOST_CHARTS = 8  # of classes; the tables have them all
_OWN_TITLE = b"<title>truerate: "
_EXPOSE_VEGA = "window.vegaEmbed = vegaEmbed;"
BEFORE, AFTER = "before calibration", "after calibration"


def monitoring_page(history: History, health: Health, importances: Sequence[Importance]) -> str:
    daily = history.daily
    newest_first = sorted(
        history.events, key=lambda e: (e["score_date"], e["sequence"]), reverse=True
    )
    first = [event["class"] for event in newest_first if not event["segment"]]
    latest = [row["class"] for row in daily if row["score_date"] == daily[-1]["score_date"]]
    names = list(dict.fromkeys([*first, *latest]))[:MOST_CHARTS]
    lines = [each.message for each in health.findings if each.message != health.message]
    parts = ["".join(f"<p>{escape(line)}</p>" for line in [*lines, *health.notes])]
    for name in names:
        spec = charts.over_time([row for row in daily if row["class"] == name])
        parts.append(_figures(f"Class {name}: predicted mean against actual rate", [spec]))
    for name in names:
        bins = [
            {
                "stage": stage,
                "predicted": row[column],
                "actual": row["actual"],
                "rows": row["n_rows"],
            }
            for row in history.reliability
            for stage, column in ((BEFORE, "uncalibrated"), (AFTER, "predicted"))
            if row["class"] == name
        ]
        if bins:
            parts.append(
                _figures(
                    f"Class {name}: reliability over the last 28 labelled days",
                    charts.reliability(bins),
                )
            )
    overall, by_segment = (
        [e for e in newest_first if bool(e["segment"]) == each][:20] for each in (False, True)
    )
    tables = [
        Table.of("Alerts", overall, ("score_date", "event", "message")),
        Table.of("Classes, over the last 28 labelled days", history.classes),
        Table.of("Segments with the surest gaps, over the same days", history.segments),
        Table.of("Changes in segments", by_segment, ("score_date", "event", "message")),
        Table.of("Features that moved the score most, over the last 28 days", history.features),
        *importance_tables(importances, 12)[: MOST_CHARTS + 1],
        Table.of("Latest runs", history.runs),
    ]
    about = (
        f"{daily[0]['score_date']} to {daily[-1]['score_date']} · version "
        f"{daily[-1]['model_version']} · as of {health.as_of}"
    )
    about = f"{health.name} · {about}" if health.name else about
    tone = "alert" if health.state is State.ATTENTION else health.state.value
    return _page(tone, health.message, about, [*parts, *map(_table, tables)])


def evaluation_page(evaluation: Evaluation) -> str:
    *findings, advice = evaluation.diagnosis
    parts = ["".join(f"<p>{escape(line)}</p>" for line in [*evaluation.warnings, *findings])]
    for code in evaluation.outputs[:MOST_CHARTS]:
        bins = [
            {
                "stage": stage,
                "predicted": each.predicted_mean,
                "actual": each.actual_rate,
                "rows": each.count,
            }
            for stage, scores in ((BEFORE, evaluation.before), (AFTER, evaluation.after))
            for each in scores.by_class[code].bins
        ]
        parts.append(
            _figures(f"Class {evaluation.classes[code]}: reliability", charts.reliability(bins))
        )
    parts += map(_table, evaluation_tables(evaluation))
    return _page("waiting", advice, f"version {evaluation.model_version}", parts)


def save_page(page: str, path: Path) -> None:
    """Write a page. The only file that it replaces is an earlier page."""
    with explained(f"write {path}"):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as earlier:
                if _OWN_TITLE not in earlier.read(1024):
                    raise SettingsError(
                        f"{path} exists, and is not a page from truerate. Give another path."
                    )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8")


def _page(tone: str, headline: str, about: str, parts: Iterable[str]) -> str:
    return Template(Path(__file__).with_name("page.html").read_text("utf-8")).substitute(
        tone=tone,
        headline=escape(headline),
        about=escape(about),
        body="\n".join(parts),
        vega=vl_convert.javascript_bundle(_EXPOSE_VEGA),
    )


def _figures(title: str, specs: list[charts.Spec]) -> str:
    drawn = "".join(
        f'<div class="chart" data-spec="{escape(json.dumps(spec))}"></div>' for spec in specs
    )
    return f'<h2>{escape(title)}</h2><div class="charts">{drawn}</div>'


def _table(table: Table) -> str:
    def row(tag: str, values: Sequence[object]) -> str:
        kinds = ("number" if table.is_numeric(i) else "text" for i in range(len(values)))
        cells = (
            f'<{tag} class="{"prose" if len(text) > 40 else kind}">{escape(text)}</{tag}>'
            for kind, text in zip(kinds, map(cell, values), strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", [name.replace("_", " ") for name in table.header])
    body = "".join(row("td", values) for values in table.rows)
    return (
        f'<h2>{escape(table.title)}</h2><div class="scrolls"><table>{head}{body}</table></div>'
        * bool(body)
    )
