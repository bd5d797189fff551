"""Count a date's first events by age, and keep them in `run_off`."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from truerate.monitoring.early.timing import Baseline
from truerate.monitoring.early.triangle import RunOff
from truerate.monitoring.labels import Published
from truerate.project import Project
from truerate.warehouse.queries.events import Feed, id_aliases, same_id
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.sql import literal, packaged, quote


def count_events(
    project: Project, published: Published, feed: Feed, *, age: int, as_of: date
) -> RunOff | None:
    """Count up to `age`, on the rows that are compared with outcomes. None means that none are."""
    session, day, details = project.session, published.day, published.details
    is_compared = f"{quote(details.monitored)}::boolean" if details.monitored else "true"
    scores = f"from ({project.output.read('scores', day, day)}) where {is_compared}"
    (totals,) = session.rows(f"select count(*) as n, avg(probability) as mean from ({scores})")
    if not totals["n"]:
        return None
    on = same_id(Rows.of(session, "scores", scores), details.ids, feed.id_types)
    session.define(
        "truerate_events",
        f"""
            from ({feed.select}) as labels
            semi join ({scores}) as scores on {on}
            where event_date > {literal(day)} and event_date <= {literal(day + timedelta(age))}
        """,
    )
    events, tags = np.zeros((2, age), np.int64)
    select = packaged("monitoring/run_off").replace("$ids", ", ".join(id_aliases(details.ids)))
    for row in session.rows(select):
        column = (row["event_date"] - day).days - 1
        events[column], tags[column] = row["n_events"], row["tag"]
    return RunOff(
        day, published.run_id, details.model_id, as_of, totals["n"], totals["mean"], events, tags
    )


def run_off_rows(run_off: RunOff, baseline: Baseline | None) -> pa.Table:
    """Return a date's rows of `run_off`."""
    ages = np.arange(1, run_off.age + 1)
    expected = baseline.rate_by(ages, run_off.predicted_mean) if baseline else [None] * len(ages)
    constants = ("n_rows", "predicted_mean", "as_of", "model_id", "run_id")
    return pa.table(
        {
            "age_days": ages,
            "n_events": run_off.events,
            "rate_so_far": run_off.events.cumsum() / run_off.n_rows,
            "expected_so_far": expected,
            "tag": run_off.tags,
            **{name: [getattr(run_off, name)] * len(ages) for name in constants},
        }
    )


def read_run_offs(project: Project, first: date, last: date) -> dict[date, RunOff]:
    """Return the stored counts, as far as the horizon reaches."""

    def read() -> dict[date, RunOff]:
        if not (rows := project.output.read("run_off", first, last)):
            return {}
        found = project.session.db.execute(f"""
            select
                score_date, run_id, model_id, as_of, n_rows, predicted_mean,
                list(n_events order by age_days),
                list(tag order by age_days)
            from ({rows})
            where age_days <= {project.settings.horizon_days}
            group by all
        """).fetchall()
        return {row[0]: RunOff(*row[:-2], *map(np.array, row[-2:])) for row in found}

    return project.session.retrying(read, "read run_off")
