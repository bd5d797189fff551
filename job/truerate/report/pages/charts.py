"""What all charts share, and those that are not over time. Each is a Vega-Lite specification.

A colour is a variable of `page.css`, so that the page's theme reaches into the charts.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from truerate.calibration.curves import Point
from truerate.warehouse.session import Row

Spec = dict[str, Any]

MOST_VINTAGES = 8  # `page.css` has a colour for each
PERCENT = {"format": "~%", "tickCount": 5}


@dataclass(frozen=True)
class Key:
    """An entry of a legend."""

    shape: Literal["line", "dashes", "area"]
    colour: str
    label: str


@dataclass(frozen=True)
class Reading:
    """A field that is read out for the chosen date. `page.js` has the formats."""

    field: str
    label: str
    format: Literal["percent", "points", "count", "decimal", "text"]


@dataclass(frozen=True)
class Chart:
    title: str
    spec: Spec
    legend: Sequence[Key] = ()
    note: str = ""
    readout: Sequence[Reading] = ()  # only for a chart over time


def colour(name: str) -> str:
    return f"var(--{name})"


def layered(rows: Iterable[Row], layers: Iterable[Spec], *, height: int) -> Spec:
    """Return a chart as wide as its place on the page."""
    text = {"labelColor": colour("muted"), "titleColor": colour("muted"), "titleFontWeight": 400}
    rules = dict.fromkeys(("gridColor", "domainColor", "tickColor"), colour("rule"))
    return {
        "data": {"values": [_compact(row) for row in rows]},
        "layer": list(layers),
        "width": "container",
        "height": height,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "background": None,
        "config": {
            "font": "system-ui, sans-serif",
            "axis": {"labelFontSize": 12, "titleFontSize": 12, **text, **rules},
            "view": {"stroke": None},
        },
    }


def _compact(row: Row) -> Row:
    """Keep the page small: no empty fields, and no more digits than are shown."""
    return {k: round(v, 5) if isinstance(v, float) else v for k, v in row.items() if v is not None}


def number(name: str, **options: Any) -> Spec:
    return {"field": name, "type": "quantitative", **options}


def reliability(title: str, curves: Mapping[Key, Sequence[Point]]) -> Chart:
    """Actual against predicted. The axes end where the points do, so a rare class fills them."""
    rows: list[Row] = [
        {
            "curve": key.label,
            "rows": each.n_rows,
            "predicted": each.predicted_mean,
            "actual": each.actual_rate,
            "low": each.interval[0],
            "high": each.interval[1],
        }
        for key, points in curves.items()
        for each in points
    ]
    end = min(1.05 * max(max(row["predicted"], row["high"]) for row in rows), 1)
    axis = {"scale": {"domain": [0, end], "nice": False}, "axis": PERCENT}
    x = number("predicted", title="predicted", **axis)
    y = number("actual", title="actual", **axis)
    shared = {"x": x, "color": _colours("curve", list(curves))}
    tooltip = [
        number("rows", format=","),
        *(number(n, format=".2%") for n in ("predicted", "actual")),
    ]
    layers: list[Spec] = [
        {
            "data": {"values": [{"predicted": 0, "actual": 0}, {"predicted": end, "actual": end}]},
            "mark": {"type": "line", "color": colour("muted"), "strokeDash": [4, 3], "size": 1},
            "encoding": {"x": x, "y": y},
        },
        {
            "mark": {"type": "rule", "opacity": 0.5},
            "encoding": shared | {"y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        {"mark": {"type": "line", "size": 1.5}, "encoding": shared | {"y": y}},
        {
            "mark": {"type": "circle", "size": 40, "opacity": 1},
            "encoding": shared | {"y": y, "tooltip": tooltip},
        },
    ]
    legend = [*curves, Key("dashes", "muted", "as predicted")]
    return Chart(title, layered(rows, layers, height=220), legend, "Bars are 95% intervals.")


def lift(title: str, deciles: Sequence[Row]) -> Chart:
    rows = [{name: row[name] for name in ("decile", "lift", "actual_rate")} for row in deciles]
    x = {"field": "decile", "type": "ordinal", "title": "decile", "axis": {"labelAngle": 0}}
    y = number("lift", title=None, axis={"labelExpr": "datum.value + 'x'", "tickCount": 5})
    tooltip = [number("lift", format=".2f"), number("actual_rate", title="actual", format=".2%")]
    layers: list[Spec] = [
        {
            "mark": {"type": "bar", "color": colour("predicted")},
            "encoding": {"x": x, "y": y, "tooltip": tooltip},
        },
        {
            "data": {"values": [{"lift": 1}]},
            "mark": {"type": "rule", "color": colour("text"), "strokeDash": [4, 3]},
            "encoding": {"y": y},
        },
    ]
    top = deciles[0]
    note = (
        f"The tenth of rows with the highest scores holds {top['cumulative_share']:.0%} of the "
        f"outcomes: {top['lift']:.1f} times the usual rate."
    )
    legend = [Key("area", "predicted", "actual rate, over that of all rows")]
    return Chart(title, layered(rows, layers, height=220), legend, note)


def vintages(rows: Sequence[Row]) -> Chart:
    """Events so far against expected, by age, for months spread over the period."""
    months = sorted({row["month"] for row in rows}, reverse=True)
    shown = months[:: -(-len(months) // MOST_VINTAGES)]
    keys = [Key("line", f"series-{n}", month) for n, month in enumerate(shown)][::-1]
    encoding = {
        "x": number("age_days", title="days since scoring"),
        "color": _colours("month", keys),
    }
    so_far = number("rate_so_far", title=None, axis=PERCENT)
    tooltip = [
        {"field": "month"},
        number("age_days", title="days"),
        number("rate_so_far", title="so far", format=".2%"),
        number("expected_so_far", title="expected", format=".2%"),
    ]
    layers: list[Spec] = [
        {
            "mark": {"type": "line", "size": 1, "strokeDash": [4, 3]},
            "encoding": encoding | {"y": so_far | {"field": "expected_so_far"}},
        },
        {"mark": {"type": "line", "size": 2}, "encoding": encoding | {"y": so_far}},
        {
            "mark": {"type": "circle", "size": 24, "opacity": 1},
            "encoding": encoding | {"y": so_far, "tooltip": tooltip},
        },
    ]
    return Chart(
        "Rows with an event so far, by month of scoring",
        layered((row for row in rows if row["month"] in shown), layers, height=240),
        [*keys, Key("dashes", "muted", "expected by the model")],
        f"These are {len(shown)} of {len(months)} months." if shown != months else "",
    )


def _colours(name: str, keys: Sequence[Key]) -> Spec:
    scale = {"domain": [key.label for key in keys], "range": [colour(key.colour) for key in keys]}
    return {"field": name, "type": "nominal", "scale": scale, "legend": None}
