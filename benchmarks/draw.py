"""Draw the README's chart from the demo's output: python -m benchmarks.draw truerate-demo"""

import sys
from pathlib import Path

import vl_convert

import truerate
from truerate.report.charts import over_time

if __name__ == "__main__":
    daily = truerate.query("from monitoring where segment is null order by score_date", sys.argv[1])
    spec = over_time(daily.to_dicts()) | {"width": 860, "height": 240}
    Path("docs/flights.svg").write_text(vl_convert.vegalite_to_svg(spec), "utf-8")
