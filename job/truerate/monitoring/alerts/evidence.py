"""What an alert is judged on: a model's rows of `monitoring` and `deciles`, stored and new."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from truerate.bundle.details import Details
from truerate.monitoring.history import History, look_back
from truerate.monitoring.measuring import Measurement

_Read = Callable[[str, date, date], Iterator[tuple[date, pa.Table]]]


@dataclass(frozen=True)
class Evidence:
    details: Details  # of the model's last measured date
    first_day: date  # the model's earliest date with evidence
    due: list[date]  # to be judged, in order
    history: History
    measured: Mapping[date, Measurement]

    def look_back(self, day: date) -> date:
        """Return the first date that a verdict on `day` reads."""
        monitored = sorted({*self.history.summaries, *self.measured})
        return max(self.first_day, look_back(monitored, day))

    def rows(self, first: date, last: date) -> Iterator[tuple[date, pa.Table]]:
        """Yield these dates' rows, in pieces of one date. Tonight's replace the stored ones."""
        yield from self._stored(self.history.evidence, first, last)
        for day, measurement in self._measured(first, last):
            yield day, measurement.figures().evidence()

    def deciles(self, first: date, last: date) -> Iterator[tuple[date, pa.Table]]:
        """Yield each date's deciles likewise, but whole. A date may have none."""
        yield from self._stored(self.history.deciles, first, last)
        for day, measurement in self._measured(first, last):
            if measurement.summary.has_evidence:
                yield day, measurement.deciles.load()

    def _stored(self, read: _Read, first: date, last: date) -> Iterator[tuple[date, pa.Table]]:
        unchanged = self.history.summaries.keys() - self.measured.keys()
        if any(first <= day <= last for day in unchanged):
            stored = read(self.details.model_id, first, last)
            yield from ((day, rows) for day, rows in stored if day in unchanged)

    def _measured(self, first: date, last: date) -> Iterator[tuple[date, Measurement]]:
        for day, measurement in self.measured.items():
            if first <= day <= last and measurement.summary.model_id == self.details.model_id:
                yield day, measurement
