"""Draw the manual's two charts: python -m benchmarks.draw DEMO_FOLDER"""

import re
import sys
from pathlib import Path

import altair as alt
import vl_convert

import truerate
from truerate.report.charts import over_time


def flights(folder):
    daily = truerate.query("from monitoring where segment is null order by score_date", folder)
    return over_time(daily.to_dicts()) | {"width": 860, "height": 240}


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
        for peer, time in zip(header[1:6], row[1:6], strict=True)
        if time != "n/a"
    ]
    bars = alt.Chart({"values": values}, width=150, height=110).mark_bar()
    colour = (
        alt.when(alt.datum.peer == "truerate")
        .then(alt.value("#1f6feb"))
        .otherwise(alt.value("#8c959f"))
    )
    return (
        bars.encode(
            alt.X("speed:Q", title="million rows a second"),
            alt.Y("peer:N", title=None, sort=header[5:0:-1]),
            alt.Column("workload:N", title=None, sort=None),
            color=colour,
        )
        .resolve_scale(x="independent")
        .to_dict()
    )


if __name__ == "__main__":
    for name, spec in (("flights", flights(sys.argv[1])), ("engine", engine())):
        Path(f"docs/{name}.svg").write_text(vl_convert.vegalite_to_svg(spec), "utf-8")
