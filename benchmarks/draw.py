"""Draw the manual's two charts: python -m benchmarks.draw DEMO_FOLDER"""

import json
import re
import sys
from pathlib import Path

import vl_convert


def flights(folder):
    """Take the first chart of the demo's report, in its light colours."""
    page = Path(folder, "report.html").read_text("utf-8")
    chart = re.search(r'<script type="application/json">(.*?)</script>', page)[1]
    for name, light in re.findall(r"(--[\w-]+): light-dark\((#\w+),", page):
        chart = chart.replace(f"var({name})", light)
    title = (
        "Late flights: predicted (blue) and actual (black), by day and as means of 7 days. "
        "Alerts are shaded."
    )
    return json.loads(chart)["spec"] | {
        "width": 860,
        "background": "white",
        "title": {"text": title, "anchor": "start", "fontWeight": 400},
    }


def engine():
    """Draw the table that stands in the manual."""
    lines = re.search(
        r"^\| ns a row(.*\n){6}", Path("docs/performance.md").read_text(), re.MULTILINE
    )[0]
    header, _, *rows = (
        line.strip("| ").replace("`", "").split(" | ") for line in lines.splitlines()
    )
    values = [
        {"workload": row[0], "peer": peer, "speed": 1000 / float(time.replace(",", ""))}
        for row in rows
        for peer, time in zip(header[1:7], row[1:7], strict=True)
        if time != "n/a"
    ]
    ours = {"test": "datum.peer == 'truerate'", "value": "#1f6feb"}
    return {
        "data": {"values": values},
        "width": 150,
        "height": 130,
        "mark": "bar",
        "encoding": {
            "x": {"field": "speed", "type": "quantitative", "title": "million rows a second"},
            "y": {"field": "peer", "title": None, "sort": header[6:0:-1]},
            "column": {"field": "workload", "title": None, "sort": None},
            "color": {"condition": ours, "value": "#8c959f"},
        },
        "resolve": {"scale": {"x": "independent"}},
    }


if __name__ == "__main__":
    for name, spec in (("flights", flights(sys.argv[1])), ("engine", engine())):
        Path(f"docs/{name}.svg").write_text(vl_convert.vegalite_to_svg(spec), "utf-8")
