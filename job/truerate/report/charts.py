"""The charts, as Vega-Lite specifications."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby, pairwise
from typing import Any

import altair as alt

from truerate.warehouse.session import Row

Spec = dict[str, Any]

_COLOURS = {
    "predicted": "#1f6feb",
    "actual": "#24292f",
    "frozen model": "#8250df",
    "overestimates": "#f9c9b0",
    "underestimates": "#bfe3d0",
    "pending": "#dde1e6",
    "unlabelled": "#f5e6a8",
    "before calibration": "#d4620f",
    "after calibration": "#1f6feb",
}
_LINES = {
    "predicted": "predicted_mean_labelled",
    "actual": "actual_rate",
    "frozen model": "frozen_mean",
}
SMOOTHED_FROM = 45  # dates; with so many, the lines are means of a week
MOST_VERSION_MARKS = 12


def _chart(rows: list[Row]) -> alt.Chart:
    return alt.Chart({"values": rows})


def _colours(field: str, names: Sequence[str]) -> dict[str, Any]:
    domain = [name for name in _COLOURS if name in names]
    scale = {"domain": domain, "range": [_COLOURS[name] for name in domain]}
    return {"field": field, "type": "nominal", "scale": scale, "title": None}


def _spec(chart: Any, height: int) -> Spec:
    styled = (
        chart.properties(
            width="container", height=height, autosize={"type": "fit-x", "contains": "padding"}
        )
        .configure_legend(orient="top", labelFontSize=12, symbolOpacity=1)
        .configure_axis(
            labelFontSize=11, titleFontSize=12, titleFontWeight="normal", gridColor="#eef0f2"
        )
        .configure_view(stroke=None)
    )
    spec: Spec = styled.to_dict(validate=False)
    spec["config"]["legend"]["layout"] = {"top": {"direction": "vertical", "margin": 2}}  # phones
    return spec


def over_time(daily: list[Row]) -> Spec:
    """Predicted mean against actual rate for one class, with statuses and versions marked."""
    was_refitted = any(
        row["frozen_mean"]
        != (row["predicted_mean_labelled"] if row["gap"] is not None else row["predicted_mean"])
        for row in daily
    )
    names = list(_LINES)[: 2 + was_refitted]
    points = [
        {"date": str(row["score_date"]), "line": name, "rate": rate}
        for row in daily
        for name in names
        for rate in [
            row["predicted_mean"]
            if name == "predicted" and row["gap"] is None
            else row[_LINES[name]]
        ]
        if rate is not None
    ]
    spans = [
        {"date": str(days[0]), "until": str(days[-1] + timedelta(1)), "status": status}
        for status, rows in groupby(daily, key=lambda row: row["status"])
        for days in [[row["score_date"] for row in rows]]
        if status in _COLOURS
    ]
    changes = [
        now for then, now in pairwise(daily) if now["model_version"] != then["model_version"]
    ]
    if len(changes) > MOST_VERSION_MARKS:  # nightly recalibration: mark only new models
        changes = [now for then, now in pairwise(daily) if now["model_id"] != then["model_id"]]
    versions = [
        {"date": str(r["score_date"]), "version": r["model_version"].split("-")[0]} for r in changes
    ]

    x = alt.X(
        "date:T", title=None, scale={"type": "utc"}, axis={"tickCount": {"expr": "width / 90"}}
    )
    is_long = len(daily) >= SMOOTHED_FROM
    title = "rate (dots: days; lines: 7-day means)" if is_long else "rate"
    rates = _chart(points).encode(x, color=_colours("line", names))
    tooltip = [
        alt.Tooltip("date:T", timeUnit="utcyearmonthdate", title="date"),
        alt.Tooltip("line:N"),
        alt.Tooltip("rate:Q", format=".2%"),
    ]
    dots = rates.mark_circle(size=14, opacity=0.3 if is_long else 1).encode(
        alt.Y("rate:Q", title=title, axis={"format": "%"}), tooltip=tooltip
    )
    frame: list[int | None] = [-3, 3] if is_long else [0, 0]
    lines = (
        rates.transform_window(mean="mean(rate)", frame=frame, groupby=["line"])
        .mark_line()
        .encode(y="mean:Q")
    )
    fill = _colours("status", [span["status"] for span in spans])
    shades = _chart(spans).mark_rect(opacity=0.7).encode(x, x2="until:T", fill=fill)
    marks = _chart(versions).encode(x)
    labels = marks.mark_text(align="left", baseline="top", dx=4, y=2).encode(text="version:N")
    marked = [marks.mark_rule(strokeDash=[4, 3]), labels] if versions else []
    return _spec(alt.layer(*[shades][: len(spans)], dots, lines, *marked), 300)


def reliability(bins: list[Row]) -> list[Spec]:
    """Actual against predicted, and their gap. A row has `stage`, `predicted`, `actual`, `rows`."""
    rows = [row | {"gap": row["actual"] - row["predicted"]} for row in bins]
    percent: dict[str, Any] = {"axis": {"format": "%", "tickCount": 5}}
    tooltip: list[Any] = [
        "stage:N",
        "rows:Q",
        *(alt.Tooltip(f"{n}:Q", format=".1%") for n in ("predicted", "actual", "gap")),
    ]
    base = _chart(rows).encode(
        alt.X("predicted:Q", title="predicted mean", scale={"domain": [0, 1]}, **percent),
        color=_colours("stage", [row["stage"] for row in rows]),
        tooltip=tooltip,
    )
    specs = []
    for field, title, end in (
        ("actual", "actual rate", 1),
        ("gap", "gap: actual minus predicted", 0),
    ):
        ideal = _chart([{"predicted": 0, field: 0}, {"predicted": 1, field: end}])
        y = alt.Y(f"{field}:Q", title=title, **percent)
        dots = base.mark_circle(opacity=0.9).encode(
            y, alt.Size("rows:Q", legend=None, scale={"range": [12, 160]})
        )
        guide = ideal.mark_line(color="#8c959f", strokeDash=[4, 3]).encode(x="predicted:Q", y=y)
        specs.append(_spec(alt.layer(guide, base.mark_line(strokeWidth=1.5).encode(y), dots), 240))
    return specs
