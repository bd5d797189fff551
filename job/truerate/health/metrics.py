"""The verdict as Prometheus metrics, in a file for a textfile collector or on a Pushgateway.

Only a night that succeeds sets the metrics of a success. Any other command leaves them be.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, pushadd_to_gateway, write_to_textfile
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families

from truerate.health.findings import Health, Kind, State
from truerate.health.posting import NotSent, is_address, post
from truerate.secrets import expand
from truerate.settings import Settings

_OF_A_SUCCESS = (
    "truerate_last_success_timestamp_seconds",
    "truerate_next_due_timestamp_seconds",
    "truerate_rows_scored",
)


@dataclass(frozen=True, eq=False)
class _Collected:
    metrics: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.metrics

    def registry(self) -> CollectorRegistry:
        registry = CollectorRegistry()
        registry.register(self)
        return registry


def publish_metrics(settings: Settings, health: Health, *, n_rows_scored: int | None) -> None:
    """Raises `NotSent`. `n_rows_scored` is None unless a night has just succeeded."""
    place, project = expand(settings.metrics or ""), settings.name or "unnamed"
    metrics = list(_metrics(settings, health, project, n_rows_scored))
    if is_address(place):
        _push(settings, place, project, metrics)
        return
    try:
        _write(settings.folder / place, project, metrics)
    except (OSError, ValueError) as error:
        raise NotSent(settings.secrets().redact(str(error))) from None


def _metrics(
    settings: Settings, health: Health, project: str, n_rows_scored: int | None
) -> Iterator[Metric]:
    def gauge(name: str, meaning: str, value: float) -> Metric:
        metric = GaugeMetricFamily(name, meaning, labels=["project"])
        metric.add_metric([project], value)
        return metric

    def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
        metric = GaugeMetricFamily(name, meaning, labels=["project", label])
        for key, value in values.items():
            metric.add_metric([project, key], value)
        return metric

    now, found = datetime.now(UTC), Counter(finding.kind for finding in health.findings)
    states = {state.value: float(state is health.state) for state in State}
    yield gauges("truerate_state", "1 for the state of the verdict.", "state", states)
    by_kind = {kind.value: found[kind] for kind in Kind}
    yield gauges("truerate_findings", "Findings in the verdict.", "kind", by_kind)
    ended = "When the latest command ended."
    yield gauge("truerate_last_attempt_timestamp_seconds", ended, now.timestamp())
    for name in ("predicted_mean", "actual_rate"):
        by_class = {each.class_name: getattr(each, name) for each in health.rates}
        meaning = "On the latest date with outcomes."
        yield gauges(f"truerate_{name}", meaning, "class", by_class)
    if n_rows_scored is not None:
        succeeded, due, rows = _OF_A_SUCCESS
        yield gauge(succeeded, "When a night last succeeded.", now.timestamp())
        yield gauge(due, "When the night after it is due.", settings.due.next_due(now).timestamp())
        yield gauge(rows, "Rows that it scored.", n_rows_scored)


def _push(settings: Settings, address: str, project: str, metrics: Sequence[Metric]) -> None:
    """Adding replaces only the metrics of the same names."""

    def handler(
        url: str, method: str, timeout: object, headers: list[tuple[str, str]], data: bytes
    ) -> Callable[[], None]:
        return partial(post, settings, url, data, dict(headers))

    registry = _Collected(metrics).registry()
    pushadd_to_gateway(address, "truerate", registry, {"project": project}, handler=handler)


def _write(path: Path, project: str, metrics: Sequence[Metric]) -> None:
    earlier = list(text_string_to_metric_families(path.read_text("utf-8") if path.exists() else ""))
    samples = (sample for metric in earlier for sample in metric.samples)
    if any(
        not each.name.startswith("truerate_")
        or each.labels.get("project") not in (project, "unnamed")
        for each in samples
    ):
        raise NotSent(
            f"{path} holds metrics that this project did not write. Give it its own file."
        )
    names = {metric.name for metric in metrics}
    kept = [each for each in earlier if each.name in _OF_A_SUCCESS and each.name not in names]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_to_textfile(str(path), _Collected([*metrics, *kept]).registry())
