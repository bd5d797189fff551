"""Choose the dates to compare, and count those that are left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta

from truerate.bundle.details import Details
from truerate.bundle.manifest import Manifest
from truerate.columns.classes import Classes
from truerate.monitoring.date_states import Calendar
from truerate.monitoring.labels import Published
from truerate.project import Project

# The bounds of a period that has no start.
MOST_DATES = 90  # mature ones; or two horizons, if that is more
MOST_ROWS, ENOUGH_DATES = 20_000_000, 14  # with both, it takes no more mature dates
MOST_UNJUDGED = 7
LOOK_BACK_DAYS = 730

# Why a date is left out altogether.
OWN = "published by this version"
OTHER_CLASSES = "published with other classes"
NO_SHADOW = "without shadow scores"
NO_SCORES = "pruned or never published"
NO_SHARED_IDS = "without an id in common"
# Why its labels are.
NO_OUTCOMES = "with neither labels nor events set"
IMMATURE = "not mature yet"
UNLABELLED = "with too few labels"
FITTED = "whose outcomes a version was fitted on"


@dataclass(frozen=True)
class Challenger:
    version: str
    manifest: Manifest

    def shares_model(self, details: Details) -> bool:
        """Tell whether the published margins are this version's too."""
        manifest = self.manifest
        ours = manifest.model.id, manifest.model.link, manifest.classes
        return ours == (details.model_id, details.link, details.classes)

    def shares_classes(self, theirs: Classes) -> bool:
        """Many classes may come in any order. Of two, the same one must be positive."""
        ours = self.manifest.classes
        return set(ours.names) == set(theirs.names) and (
            set(ours.output_names) == set(theirs.output_names)
        )


@dataclass
class Choice:
    """Walks back from the latest date. The caller reports each date that it could `take`."""

    project: Project
    challenger: Challenger
    as_of: date
    start: date | None
    end: date | None
    most_dates: int
    left_out: Counter[str] = field(default_factory=Counter)
    _n_mature: int = 0
    _n_mature_rows: int = 0
    _n_unjudged: int = 0

    def candidates(self) -> Iterator[tuple[Published, str | None]]:
        """Yield each date's run, with the reason if its labels cannot be used."""
        output = self.project.output
        last = self.end or min(output.last_date("scores") or self.as_of, self.as_of)
        attempts: dict[date, dict[str, str]] = defaultdict(dict)
        for row in output.rows("run_details", self.start or last - timedelta(LOOK_BACK_DAYS), last):
            attempts[row["score_date"]][row["run_id"]] = row["details"]
        for day in sorted(attempts, reverse=True):
            if self._is_full():
                return
            if not (published := self._published(day, attempts[day])):
                self.left_out[NO_SCORES] += 1
            elif published.details.model_version == self.challenger.version:
                self.left_out[OWN] += 1
            elif not self.challenger.shares_classes(published.details.classes):
                self.left_out[OTHER_CLASSES] += 1
            else:
                unjudged = self._why_unjudged(published)
                if self.start or not unjudged or self._n_unjudged < MOST_UNJUDGED:
                    yield published, unjudged
                elif unjudged == NO_OUTCOMES:
                    return
                else:
                    self.left_out[unjudged] += 1

    def take(self, published: Published, unjudged: str | None) -> None:
        if unjudged:
            self._n_unjudged += 1
        else:
            self._n_mature += 1
            self._n_mature_rows += published.details.n_rows

    def _is_full(self) -> bool:
        has_many_rows = self._n_mature >= ENOUGH_DATES and self._n_mature_rows >= MOST_ROWS
        return not self.start and (self._n_mature >= self.most_dates or has_many_rows)

    def _published(self, day: date, attempts: dict[str, str]) -> Published | None:
        output = self.project.output
        if not (stamp := output.stamp(day)):
            return None
        if details := attempts.get(stamp.run_id):
            return Published(day, stamp.run_id, Details.from_json(details))
        return Published.find(output, day)  # it was scored again meanwhile

    def _why_unjudged(self, published: Published) -> str | None:
        settings, day = self.project.settings, published.day
        if not settings.has_outcomes:
            return NO_OUTCOMES
        if not Calendar(settings, self.as_of).is_mature(day):
            return IMMATURE
        # A date less than a horizon from a fitted one shares events with it, which a model that
        # can tell ids apart may have learnt.
        reach = timedelta(max(settings.horizon_days or 0, 1))
        spans = (*published.details.fitted_on, *self.challenger.manifest.fitted_on)
        return FITTED if any(first - reach < day < last + reach for first, last in spans) else None
