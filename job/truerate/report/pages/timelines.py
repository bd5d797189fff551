"""The charts over time. `page.js` sets their period, and reads out the date that is pointed at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, pairwise

from truerate.monitoring.alerts.episodes import Kind
from truerate.report.history.days import Day, Standing, week_means
from truerate.report.history.episodes import Episode
from truerate.report.pages.charts import PERCENT, Chart, Key, Reading, Spec, colour, layered, number
from truerate.warehouse.session import Row

SMOOTHED_FROM = 45  # days in view; with so many daily dates, lines are means of a week
MOST_VERSION_MARKS = 12
DAY_MS = 86_400_000

_SHADES = {
    Standing.IN_SAMPLE: "in-sample",
    Standing.PENDING: "pending",
    Standing.OVERDUE: "overdue",
    Standing.NO_SCORES: "no-scores",
}
_PREDICTED = Key("line", "predicted", "predicted")
_ACTUAL = Key("line", "text", "actual")
_FIRST_CALIBRATOR = Key("dashes", "first-calibrator", "without recalibration")
_ESTIMATE = Key("dashes", "estimate", "early estimate")
_BAND = Key("area", "estimate-band", "its 90% interval")

_X = {
    "field": "date",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc", "domain": {"expr": "[first - margin, last + margin]"}},
    "axis": {
        "tickCount": {"expr": "min(width / 80, (last - first) / (2 * margin))"},
        "format": {
            "date": "%-d %b",
            "week": "%-d %b",
            "month": "%b",
            "quarter": "%b",
            "year": "%Y",
        },
        "grid": False,
    },
}


@dataclass(frozen=True)
class Timeline:
    """One class's dates."""

    days: Sequence[Day]
    step: timedelta
    episodes: Sequence[Episode]  # its own, of both kinds

    def rates(self, title: str) -> Chart:
        """Predicted against actual and, where there are any, the early estimates."""
        lines = {"predicted": _PREDICTED, "actual": _ACTUAL}
        if any(each.was_recalibrated for each in self.days):
            lines["first_calibrator"] = _FIRST_CALIBRATOR
        lines["estimate"] = _ESTIMATE
        readout = [Reading(name, key.label, "percent") for name, key in lines.items()]
        readout.insert(2, Reading("gap", "gap", "points"))
        readout += [
            Reading("estimate_low", "from", "percent"),
            Reading("estimate_high", "to", "percent"),
        ]
        y = {"title": None, "axis": PERCENT}
        return self._chart(title, Kind.RATE, lines, y, readout, height=260)

    def ranking(self, title: str) -> Chart:
        lowest = min([0.5, *(each.auc for each in self.days if each.auc is not None)])
        y = {"title": None, "scale": {"domain": [lowest, 1]}, "axis": {"tickCount": 4}}
        lines = {"auc": Key("line", "text", "AUC: 0.5 is chance, and 1 is perfect")}
        return self._chart(title, Kind.RANKING, lines, y, [Reading("auc", "AUC", "decimal")], 170)

    def _chart(
        self,
        title: str,
        kind: Kind,
        lines: dict[str, Key],
        y: Spec,
        readout: list[Reading],
        height: int,
    ) -> Chart:
        readout = [
            *readout,
            Reading("n_rows", "rows", "count"),
            Reading("model_version", "version", "text"),
            Reading("remark", "", "text"),
        ]
        rows = [self._row(each, kind, readout) for each in self.days]
        lines = {name: key for name, key in lines.items() if any(r[name] is not None for r in rows)}
        is_smoothed = self.step == timedelta(1) and len(self.days) > SMOOTHED_FROM
        for name in lines.keys() - {"estimate"} if is_smoothed else ():
            for row, mean in zip(rows, week_means(self.days, name), strict=True):
                row[f"{name}_week"] = mean

        shades = list(self._shades(kind))
        layers = [_shade_layer(shades)] if shades else []
        legend = list(lines.values())
        if "estimate" in lines:
            layers.append(_band_layer(y))
            legend.append(_BAND)
        layers += [layer for name, key in lines.items() for layer in _line_layers(name, key, y)]
        layers += _version_layers(self.days)
        parameters = {
            "first": _milliseconds(self.days[0].day),
            "last": _milliseconds(self.days[-1].day),
            "margin": self.step.days * DAY_MS // 2,
        }
        smoothed = f"last - first >= {SMOOTHED_FROM * DAY_MS}" if is_smoothed else "false"
        spec = layered(rows, layers, height=height) | {
            "params": [
                *({"name": name, "value": value} for name, value in parameters.items()),
                {"name": "is_smoothed", "expr": smoothed},
            ],
        }
        legend += dict.fromkeys(key for key, _, _ in shades)
        note = "Dots are dates, and lines are means of 7 days." if is_smoothed else ""
        return Chart(title, spec, legend, note, readout)

    def _row(self, day: Day, kind: Kind, readout: Sequence[Reading]) -> Row:
        remarks = [] if day.standing is Standing.CHECKED else [day.standing.value]
        remarks += [
            _episode_key(each).label
            for each in self.episodes
            if each.kind is kind and each.first <= day.day <= each.last
        ]
        gap = None if day.actual is None or day.predicted is None else day.actual - day.predicted
        known = vars(day) | {"gap": gap, "remark": "; ".join(remarks) or None}
        return {"date": str(day.day)} | {each.field: known[each.field] for each in readout}

    def _shades(self, kind: Kind) -> Iterator[tuple[Key, date, date]]:
        for episode in self.episodes:
            if episode.kind is kind:
                yield _episode_key(episode), episode.first, episode.last
        for standing, group in groupby(self.days, key=lambda each: each.standing):
            if standing in _SHADES:
                dates = [each.day for each in group]
                yield Key("area", _SHADES[standing], standing.value), dates[0], dates[-1]


def _episode_key(episode: Episode) -> Key:
    if episode.kind is Kind.RANKING:
        return Key("area", "overestimates", "alert: ranks worse than it claims")
    return Key("area", episode.direction.value, f"alert: {episode.direction}")


def _milliseconds(day: date) -> int:
    return (day - date(1970, 1, 1)).days * DAY_MS


def _in_period() -> list[Spec]:
    """Leave out other dates, so that the vertical scale fits those in view."""
    return [{"filter": "inrange(toDate(datum.date), [first, last])"}]


def _shade_layer(shades: Sequence[tuple[Key, date, date]]) -> Spec:
    """A shade reaches half a step beyond its dates."""
    values = [
        {"from": _milliseconds(first), "to": _milliseconds(last), "fill": colour(key.colour)}
        for key, first, last in shades
    ]
    return {
        "data": {"values": values},
        "transform": [
            {"calculate": "datum.from - margin", "as": "date"},
            {"calculate": "datum.to + margin", "as": "until"},
        ],
        "name": "shades",
        "mark": {"type": "rect", "clip": True, "fill": {"expr": "datum.fill"}},
        "encoding": {"x": _X, "x2": {"field": "until"}},
    }


def _band_layer(y: Spec) -> Spec:
    return {
        "transform": [*_in_period(), {"filter": "isValid(datum.estimate_low)"}],
        "name": "band",
        "mark": {"type": "area", "color": colour(_BAND.colour), "stroke": colour(_BAND.colour)},
        "encoding": {"x": _X, "y": number("estimate_low", **y), "y2": {"field": "estimate_high"}},
    }


def _line_layers(name: str, key: Key, y: Spec) -> list[Spec]:
    """Return dots and their line. The line breaks at each date that has no value."""
    look = {"color": colour(key.colour)}
    dashes = {"strokeDash": [5, 3]} if key.shape == "dashes" else {}
    on_line = f"is_smoothed && isValid(datum.{name}_week) ? datum.{name}_week : datum.{name}"
    dots = {
        "size": {"expr": "is_smoothed ? 10 : 30"},
        "opacity": {"expr": "is_smoothed ? 0.35 : 1"},
    }
    return [
        {
            "transform": _in_period(),
            "mark": {"type": "circle", **look, **dots},
            "encoding": {"x": _X, "y": number(name, **y)},
        },
        {
            "transform": [*_in_period(), {"calculate": on_line, "as": "on_line"}],
            "name": name,
            "mark": {"type": "line", "invalid": "break-paths-filter-domains", **look, **dashes},
            "encoding": {"x": _X, "y": number("on_line", **y)},
        },
    ]


def _version_layers(days: Sequence[Day]) -> list[Spec]:
    steps = list(pairwise(each for each in days if each.model_version))
    changes = [now for then, now in steps if now.model_version != then.model_version]
    if len(changes) > MOST_VERSION_MARKS:  # nightly recalibration: mark only new models
        changes = [now for then, now in steps if now.model_id != then.model_id]
    values = [{"date": str(c.day), "name": str(c.model_version).split("-")[0]} for c in changes]
    shared = {"data": {"values": values}, "transform": _in_period()}
    rule = {"type": "rule", "color": colour("muted"), "strokeDash": [2, 3]}
    text = {"type": "text", "color": colour("muted"), "align": "right", "baseline": "top", "dx": -4}
    layers: list[Spec] = [
        shared | {"mark": rule, "encoding": {"x": _X}},
        shared | {"mark": text | {"y": 2}, "encoding": {"x": _X, "text": {"field": "name"}}},
    ]
    return layers if changes else []
