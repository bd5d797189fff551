"""Score and explain tables in memory."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from truerate.api.context import Config, settings_of
from truerate.api.tables import as_batch
from truerate.bundle.bundle import Bundle
from truerate.bundle.store import MANIFEST, Store
from truerate.columns.features import Batch
from truerate.explaining.reasons import reason_columns
from truerate.machine import usable_cpus
from truerate.model.interface import Explained
from truerate.settings import Level, Settings
from truerate.threads import map_in_order


class Model:
    """A loaded bundle. It takes Polars, pandas or Arrow tables, or an array with `columns`."""

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self._bundle, self._settings = bundle, settings
        self.version = bundle.version
        self.features = [feature.name for feature in bundle.features]
        self.classes: list[Level] = list(bundle.classes)
        self._classes = pl.Series("predicted_class", [*bundle.classes, None], strict=False)

    def score(
        self, data: Any, *, columns: Sequence[str] | None = None, reasons: int = 0
    ) -> pl.DataFrame:
        """Return `probability`, `margin` and `predicted_class` as in `scores`, row for row."""
        bundle, texts = self._bundle, self._settings.reason_texts
        names = [*bundle.classes.columns("probability"), *bundle.classes.columns("margin")]

        def score(chunk: Batch) -> pl.DataFrame:
            prediction = bundle.predict(chunk)
            series = list(
                map(pl.Series, names, [*prediction.probability, *prediction.margins], strict=True)
            )
            series.append(self._classes.gather(prediction.assigned))
            for name, array in (
                reason_columns(bundle, prediction, reasons, texts).items() if reasons else ()
            ):
                series.append(pl.Series(name, array).cast(float if "shap" in name else str))
            return pl.DataFrame(series)

        return pl.concat(self._map(score, as_batch(data, columns)), rechunk=False)

    def shap(self, data: Any, *, columns: Sequence[str] | None = None) -> dict[str, pl.DataFrame]:
        """Return, by class, a value for each row and feature. Two classes give the positive one.

        A row's values and the class's entry in `base_margins` sum to what `shap_sums_to` names.
        """
        bundle, names = self._bundle, self._bundle.classes.output_names
        explainer = bundle.model.explainer()

        def explain(chunk: Batch) -> list[Any]:
            inputs = bundle.contract.read(chunk)
            return [explainer.contributions(inputs, output) for output in range(len(names))]

        by_output = zip(*self._map(explain, as_batch(data, columns), 4096), strict=True)
        return {
            name: pl.DataFrame(np.hstack(chunks), self.features, orient="col")
            for name, chunks in zip(names, by_output, strict=True)
        }

    @property
    def base_margins(self) -> dict[str, float]:
        names = self._bundle.classes.output_names
        return dict(zip(names, self._bundle.model.explainer().bases.tolist(), strict=True))

    @property
    def shap_sums_to(self) -> Explained:
        """`margin`; a forest's own `probability`; or the `mean_margin` of several folds."""
        return self._bundle.model.explainer().sums_to

    def _map[Result](
        self, function: Callable[[Batch], Result], batch: Batch, most: int = 32_768
    ) -> list[Result]:
        self._bundle.contract.check(batch.column_names)
        size = min(self._settings.chunk_rows, most, max(self._bundle.chunk_rows(most), 8192))
        if batch.num_rows <= size:
            return [function(batch)]
        chunks = (batch.slice(start, size) for start in range(0, batch.num_rows, size))
        return list(map_in_order(function, chunks, threads=self._settings.threads or usable_cpus()))


def load(config: Config = None, version: str | None = None) -> Model:
    """Load the current version, or another. `config` may also be an artifacts or bundle folder."""
    path = Path(config).absolute() if isinstance(config, str | Path) else None
    if path and (path / MANIFEST).exists():
        path, version = path.parent, path.name
    is_artifacts = path and any(path.glob(f"v*/{MANIFEST}"))
    settings = Settings(artifacts=str(path)) if is_artifacts else settings_of(config)
    return Model(Store(settings).load(version), settings)
