"""Follow every raw column through a pipeline's steps. Nothing is computed here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from truerate.importing.folding import steps
from truerate.importing.folding.steps import NotFoldable, Role
from truerate.importing.saved.wrappers import is_a, library_of, predicting_steps

Table = Any  # what a step takes or gives: a DataFrame, an array or a sparse matrix
RawRows = Callable[[Sequence[int]], Table]  # gives a DataFrame of the raw columns that it is asked
Stage = Callable[[RawRows], Table]  # runs some steps on raw rows


@dataclass(frozen=True, eq=False)
class Output:
    """A column at some point of the pipeline, which depends on one raw column alone."""

    source: int  # that raw column
    stage: Stage  # the fewest steps that compute it
    position: int  # among the stage's columns
    made_by: Making | None = None  # None for the raw column itself

    @property
    def history(self) -> list[Making]:
        """What was done to it, first to last."""
        return [*self.made_by.input.history, self.made_by] if self.made_by else []

    @property
    def is_unchanged(self) -> bool:
        """Tell whether it holds the raw values, but for any that an imputer replaced."""
        return all(making.role == "fills" for making in self.history)

    @property
    def is_stepwise(self) -> bool:
        """Tell whether it takes only a few values."""
        return any(making.role not in ("fills", "rescales") for making in self.history)


@dataclass(frozen=True, eq=False)
class Making:
    """What one step does with one of its input columns."""

    step: Any
    role: Role
    input: Output
    column: int  # the input's place in `table`
    table: Stage  # all that the step is handed


@dataclass(frozen=True)
class Flow:
    """The whole table that one step hands to the next."""

    stage: Stage
    outputs: Sequence[Output]
    is_raw: bool = False

    @staticmethod
    def raw(sources: Sequence[int]) -> Flow:
        def stage(rows: RawRows) -> Table:
            return rows(sources)

        return Flow(stage, [Output(s, stage, i) for i, s in enumerate(sources)], is_raw=True)

    def then(self, transform: Callable[[Table], Table]) -> Stage:
        return lambda rows: transform(self.stage(rows))

    def select(self, columns: Sequence[int]) -> Flow:
        from sklearn.utils import _safe_indexing

        outputs = [self.outputs[column] for column in columns]
        if self.is_raw:  # so that the other columns are never made
            return Flow.raw([output.source for output in outputs])
        return Flow(self.then(lambda table: _safe_indexing(table, columns, axis=1)), outputs)


@dataclass(frozen=True)
class Weight:
    """Stands as the step that multiplies one branch by its entry in `transformer_weights`."""

    factor: float

    def transform(self, table: Table) -> Table:
        return table * self.factor


@dataclass
class Tracer:
    makings: list[Making] = field(default_factory=list)  # all that it has met

    def through(self, step: Any, flow: Flow, name: str) -> Flow:
        """Return what a fitted step makes of a table. `name` is for the user to find it by."""
        if steps.changes_nothing(step):
            return flow
        kind = steps.class_name(step)
        if kind == "FrozenEstimator":
            return self.through(step.estimator, flow, name)
        if is_a(step, "Pipeline") and library_of(step) in ("sklearn", "imblearn"):
            for inner_name, inner in predicting_steps(step):
                flow = self.through(inner, flow, inner_name)
            return flow
        if kind in ("ColumnTransformer", "FeatureUnion"):
            return Flow(flow.then(step.transform), list(self._branches(step, flow)))
        if steps.is_selector(step):
            kept = [flow.outputs[column] for column in step.get_support(indices=True)]
            return Flow(flow.then(step.transform), kept)
        if (origins := steps.origins(step)) is None:
            raise NotFoldable(f"its step {name} ({type(step).__name__}) cannot be folded")
        return self.apply(step, flow, origins)

    def apply(self, step: Any, flow: Flow, origins: Sequence[tuple[int, Role]]) -> Flow:
        stage = flow.then(step.transform)
        made = {
            (column, role): Making(step, role, flow.outputs[column], column, flow.stage)
            for column, role in origins
        }
        self.makings += made.values()
        makings = (made[origin] for origin in origins)
        return Flow(stage, [Output(m.input.source, stage, i, m) for i, m in enumerate(makings)])

    def _branches(self, step: Any, flow: Flow) -> Iterator[Output]:
        for name, branch, columns in branches(step):
            made = self.through(branch, flow if columns is None else flow.select(columns), name)
            if (factor := (step.transformer_weights or {}).get(name)) is not None:
                every: list[tuple[int, Role]] = [(i, "rescales") for i in range(len(made.outputs))]
                made = self.apply(Weight(factor), made, every)
            yield from made.outputs


def branches(step: Any) -> Iterator[tuple[str, Any, Sequence[int] | None]]:
    """Yield each fitted transformer that has a say, with its name and its columns if not all."""
    if is_a(step, "FeatureUnion"):
        yield from ((name, each, None) for name, each in step.transformer_list if each != "drop")
        return
    for name, each, _ in step.transformers_:
        if each != "drop" and len(columns := step._transformer_to_input_indices[name]):
            yield name, each, list(columns)
