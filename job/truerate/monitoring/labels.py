"""Read a date's labels, and join them to its scores."""

from dataclasses import dataclass
from datetime import date
from hashlib import sha256

from truerate.bundle.details import Details
from truerate.columns.classes import MAX_CLASSES
from truerate.errors import DataError, NoRows, listing
from truerate.monitoring.event_labels import EventLabels, read_event_labels
from truerate.project import Project
from truerate.warehouse.ids import repeated_ids
from truerate.warehouse.output.output import Output
from truerate.warehouse.queries.events import id_aliases, same_id
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, quote

_NO_LABEL = "null::smallint"


@dataclass(frozen=True)
class Published:
    """The run whose scores stand for a date."""

    day: date
    run_id: str
    details: Details

    @staticmethod
    def find(output: Output, day: date) -> Published | None:
        if not (stamp := output.stamp(day)):
            return None
        for is_second_look in (False, True):  # another run may have published just now
            if is_second_look:
                output.look_again("run_details", day)
            for attempt in output.rows("run_details", day, day):
                if attempt["run_id"] == stamp.run_id:
                    return Published(day, stamp.run_id, Details.from_json(attempt["details"]))
        raise DataError(
            f"The run_details table has lost {day}. Restore it, or score that date again."
        )


@dataclass(frozen=True)
class Labels:
    """A date's labels, until the session's scope ends. Their id columns are `id_0` and so on."""

    select: str  # gives the ids and `class`
    id_types: list[str]
    counts: dict[int, int]  # by class
    id_hashes: int  # their sum, which is the same in any order
    digest: str


def read_labels(session: Session, published: Published, as_of: date) -> Labels | EventLabels | None:
    """Return the labels, or None if there are none."""
    if session.settings.events:
        return read_event_labels(session, published.day, published.details, as_of)
    query, details = Query.of(session.settings, "labels"), published.details
    try:
        rows = query.open_date(session, published.day, as_of)
    except NoRows:
        return None
    ids = [rows.require(name) for name in details.ids]
    label, aliases = rows.require("label")[0], id_aliases(details.ids)
    needed = [*(name for name, _ in ids), label]
    renamed = ", ".join(
        f"{quote(name)} as {alias}" for (name, _), alias in zip(ids, aliases, strict=True)
    )
    # It is read more than once, so any query that does work of its own runs first.
    session.define(
        table := session.new_name(),
        f"select {renamed}, {quote(label)} as label from ({rows.on(session, needed)})",
        stored=not query.is_plain,
    )
    groups = session.rows(
        "select label, label::varchar as text, count(*) as n, "
        f"sum(hash({', '.join(aliases)})) as hashes"
        f" from {table} where label is not null group by label order by label "
        f"limit {4 * MAX_CLASSES}"
    )
    where = f"{rows.name}, for {published.day},"
    codes = details.classes.label_codes([group["label"] for group in groups], where)
    known = [(group, code) for group, code in zip(groups, codes, strict=True) if code is not None]
    if not known:
        return None
    counts: dict[int, int] = {}
    for group, code in known:
        counts[code] = counts.get(code, 0) + group["n"]
    cases = " ".join(f"when {literal(group['text'])} then {code}" for group, code in known)
    coded = f"select {', '.join(aliases)}, (case label {cases} end)::smallint as class from {table}"
    return Labels(
        f"from ({coded}) where class is not null",
        [type_ for _, type_ in ids],
        counts,
        sum(group["hashes"] for group, _ in known),
        sha256(str(groups).encode()).hexdigest()[:16],
    )


def join_labels(
    project: Project,
    published: Published,
    labels: Labels | EventLabels | None,
    *,
    mature: bool = True,
) -> str:
    """Return a query of the scores, each once, with `label` as a class's position and `matched`.

    Under `monitored`, a row that is not compared has neither.
    """
    joined = _joined(project, published, labels, mature=mature)
    if not (flag := published.details.monitored):
        return f"select *, true as is_compared from ({joined})"
    return f"""
        select * replace (if(is_compared, label, null) as label, is_compared and matched as matched)
        from (select *, coalesce({quote(flag)}::boolean, false) as is_compared from ({joined}))
    """


def _joined(
    project: Project, published: Published, labels: Labels | EventLabels | None, *, mature: bool
) -> str:
    session, settings, details = project.session, project.settings, published.details
    scores = f"({project.output.read('scores', published.day, published.day)})"
    if isinstance(labels, EventLabels):
        return labels.joined(session, scores, details)
    absent = _NO_LABEL
    if mature and settings.unlabelled is not None:
        absent = str(details.classes.require(settings.unlabelled, setting="unlabelled"))
    if not labels:
        return f"select *, {absent} as label, false as matched from {scores}"
    scored = Rows.of(session, "scores", f"from {scores}")
    on = same_id(scored, details.ids, labels.id_types, "labels")
    select, matched = labels.select, "labels.class is not null"
    if sum(labels.counts.values()) == details.n_rows and labels.id_hashes == _id_hashes(
        session, scores, details
    ):
        # Every score has exactly one label, so the commonest class need not be joined at all.
        absent = str(max(labels.counts, key=labels.counts.__getitem__))
        select, matched = f"{select} and class != {absent}", "true"
    elif repeated_ids(session, select, id_aliases(details.ids), sum(labels.counts.values())):
        select = _one_label_each(session, select, published)
    return (
        f"select scores.*, coalesce(labels.class, {absent}) as label, {matched} as matched"
        f" from {scores} as scores left join ({select}) as labels on {on}"
    )


def _id_hashes(session: Session, scores: str, details: Details) -> int:
    return int(
        session.rows(f"select sum(hash({quote(*details.ids)})) as sum from {scores}")[0]["sum"]
    )


def _one_label_each(session: Session, select: str, published: Published) -> str:
    """Drop labels that are merely repeated, and refuse those that disagree."""
    ids = ", ".join(id_aliases(published.details.ids))
    differing = session.rows(
        f"select {ids} from ({select}) group by all having min(class) < max(class) "
        "order by all limit 5"
    )
    if differing:
        shown = listing("/".join(map(str, row.values())) for row in differing)
        raise DataError(
            f"Some ids have two different labels for {published.day}, such as {shown}. Make the "
            "labels query give one outcome for each row that was scored on $score_date."
        )
    return f"select distinct * from ({select})"
