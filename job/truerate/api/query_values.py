"""The values that a query gets when none are given, and the dates that a ready query reads."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date

from truerate.api.context import as_date
from truerate.monitoring.labels import Published
from truerate.warehouse.output.drift import drift_start
from truerate.warehouse.output.output import Output

# The table whose last date ends a query's period by default, where that is not `scores`.
_ENDS_WITH = {"lift": "deciles", "worst_segments": "reliability"}


@dataclass(frozen=True)
class Scope:
    values: dict[str, str]
    first: date | None = None  # of the dates that are read
    last: date | None = None


def scope_of(
    output: Output, wanted: Collection[str], given: Mapping[str, str], *, ready: str | None
) -> Scope:
    """Fill in the `wanted` parameters. `ready` is the query's name, if it is a ready one.

    A ready query shows only its `$date`, or `$start` to `$end`, so no other date is read. A user's
    own may mean anything by those names.
    """
    settings, values = output.session.settings, {"n": "10"}
    if settings.id:
        values["column"] = settings.id[0]
    if ready and "end" in wanted:
        newest = _last_date_with_rows(output, _ENDS_WITH.get(ready, "scores"))
        last = as_date(given.get("end"), newest or settings.today())
        first = as_date(given.get("start"), drift_start(last))
        period = {"start": str(first), "end": str(last)}
        return Scope({**values, "class": "", **given, **period}, first, last)
    is_of_one_date = ready and "date" in wanted
    needs_scores = is_of_one_date or any(n in wanted and n not in given for n in ("date", "by"))
    if not needs_scores or not (day := output.last_date("scores")):
        return Scope({**values, **given})
    if is_of_one_date:
        asked = as_date(given.get("date"), day)
        given = {**given, "date": str(asked)}
        # A date without scores has no columns either. The last date lends them to an empty answer.
        day = asked if output.first_row("scores", asked) else day
    filled = (k for k, v in (output.first_row("scores", day) or {}).items() if v is not None)
    by = [name for name in filled if name.startswith("probability")]
    values |= {"date": str(day), "by": by[0]}
    if not is_of_one_date:
        return Scope({**values, **given})
    if published := Published.find(output, day):
        details = published.details
        values |= {
            "by": details.classes.columns("probability")[0],
            "ids": json.dumps(details.ids),
            "segments": json.dumps(details.segments),
        }
    return Scope({**values, **given}, day, day)


def _last_date_with_rows(output: Output, table: str) -> date | None:
    day = output.last_date(table)
    if day is None or output.first_row(table, day):
        return day
    # A Parquet table is created as an empty file under some date, which a backfill may precede.
    rows = output.rows(table, columns="max(score_date) as day")
    return rows[0]["day"] if rows else None
