"""Labels from `events`: a row is positive if its id has one in its date's window."""

from dataclasses import dataclass
from datetime import date, timedelta

from truerate.bundle.details import Details
from truerate.errors import SettingsError
from truerate.warehouse.queries.events import Feed, open_events, same_id
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, quote


@dataclass(frozen=True)
class EventLabels:
    """The events in (day, end], until the session's scope ends."""

    feed: Feed
    day: date
    end: date

    @property
    def is_complete(self) -> bool:
        """Whether a row without an event can be taken to have had none."""
        return self.feed.complete_through >= self.end and not self.feed.has_hole

    @property
    def is_confirmed(self) -> bool:
        """Whether the feed was seen alive at the end. Until then, a pause may be an outage."""
        return self.feed.days.last >= self.end

    @property
    def may_have_lost_events(self) -> bool:
        return not self.is_complete or self.feed.days.first > self.day + timedelta(1)

    @property
    def digest(self) -> str:
        digest = self.feed.days.within(self.day, self.end).digest
        return digest if self.is_complete else f"{digest} incomplete"

    def joined(self, session: Session, scores: str, details: Details) -> str:
        """Return a query of the scores with `label`, and `matched` for those with an event."""
        scored = Rows.of(session, "scores", f"from {scores}")
        ids = quote(*details.ids)
        # A semi join holds only the smaller side in memory, and a long window has many events.
        session.define(
            with_event := session.new_name(),
            f"""
                select {ids}, true as truerate_has_event
                from {scores} as scores
                semi join (
                    from ({self.feed.select})
                    where event_date > {literal(self.day)} and event_date <= {literal(self.end)}
                ) as labels on {same_id(scored, details.ids, self.feed.id_types)}
            """,
            stored=True,
        )
        matched = "truerate_has_event is not null"
        label = f"({matched if self.is_complete else 'null'})::smallint"
        return f"""
            select scores.*, {label} as label, {matched} as matched
            from {scores} as scores
            left join {with_event} using ({ids})
        """


def read_event_labels(session: Session, day: date, details: Details, as_of: date) -> EventLabels:
    require_two_classes(details)
    end = day + timedelta(session.settings.horizon_days or 0)
    return EventLabels(open_events(session, details.ids, day, as_of), day, end)


def require_two_classes(details: Details) -> None:
    if not details.classes.is_binary:
        raise SettingsError(
            f"The events setting tells two classes apart, and {details.model_version} has "
            f"{len(details.classes)}. Set labels instead."
        )
