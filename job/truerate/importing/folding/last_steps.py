"""The classifiers that fold, found inside their wrappers and behind their steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.links import Link, Padded
from truerate.engine.forest import Forest
from truerate.importing.columns import booster_levels
from truerate.importing.facts.sklearn_calibrators import from_member
from truerate.importing.folding import sklearn_trees
from truerate.importing.folding.raw_columns import OwnCategories
from truerate.importing.folding.steps import NotFoldable, class_name, is_selector, lenient
from truerate.importing.folding.tracing import Flow, Tracer
from truerate.importing.folding.trees import with_zeros_missing
from truerate.importing.options import ImportOptions
from truerate.importing.padding import AVERAGED_TREES, forest_padding
from truerate.importing.saved.model import from_object
from truerate.importing.saved.wrappers import is_a, library_of, predicting_steps, unwrapped
from truerate.model.averaged import Member
from truerate.model.formats.lightgbm import read_lightgbm
from truerate.model.formats.trees import as_one_output


@dataclass(frozen=True)
class Coefficients:
    weights: Floats  # outputs by columns
    intercepts: Floats


@dataclass(frozen=True)
class LastStep:
    """A classifier, on the columns that its pipeline hands it."""

    flow: Flow
    sums: Forest | Coefficients
    member: Member
    takes_nan: bool = True
    takes_sparse_nan: bool = True
    for_sparse: Callable[[], Forest | None] | None = None  # its trees, if those then differ


@dataclass(frozen=True)
class Finder:
    tracer: Tracer
    names: Sequence[str]  # of the raw columns
    options: ImportOptions

    def last_steps(self, model: Any, flow: Flow, *, is_member: bool = False) -> Iterator[LastStep]:
        """Yield the one classifier in a model, or that of each fold with its calibrator."""
        model = unwrapped(model)
        if is_a(model, "Pipeline") and library_of(model) in ("sklearn", "imblearn"):
            *first, (_, last) = predicting_steps(model)
            for name, step in first:
                flow = self.tracer.through(lenient(step), flow, name)
            yield from self.last_steps(last, flow, is_member=is_member)
        elif is_selector(model):  # RFE, which ends in an estimator of its own
            flow = self.tracer.through(model, flow, "")
            yield from self.last_steps(model.estimator_, flow, is_member=is_member)
        elif class_name(model) == "CalibratedClassifierCV" and not is_member:
            for fold in model.calibrated_classifiers_:
                (last,) = self.last_steps(fold.estimator, flow, is_member=True)
                yield _calibrated(last, fold)
        elif library_of(model) in ("lightgbm", "xgboost"):
            yield self._booster(model, flow)
        else:
            yield self._own_classifier(model, flow)

    def _own_classifier(self, model: Any, flow: Flow) -> LastStep:
        kind = class_name(model)
        if kind and np.ndim(model.classes_[0]):
            raise NotFoldable("it has several targets")
        link: Link = "logistic" if kind and len(model.classes_) == 2 else "softmax"
        if kind in ("LogisticRegression", "LogisticRegressionCV"):
            weights = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
            sums = Coefficients(weights, np.broadcast_to(model.intercept_, len(weights)))
            return LastStep(flow, sums, Member(1.0, link), takes_nan=False)
        if kind == "HistGradientBoostingClassifier":
            flow = self.tracer.through(lenient(model._preprocessor), flow, kind)
            return LastStep(flow, sklearn_trees.hist_gradient_boosting(model), Member(1.0, link))
        if kind == "GradientBoostingClassifier" and model.init in (None, "zero"):
            member = Member(2.0 if model.loss == "exponential" else 1.0, link)
            return LastStep(flow, sklearn_trees.gradient_boosting(model), member, takes_nan=False)
        if kind in AVERAGED_TREES:
            flow, forest = self._with_own_codes(model, flow), sklearn_trees.averaged_trees(model)
            member = Member(1 / len(forest.roots), Padded(forest_padding(model)))
            takes_nan = model.__sklearn_tags__().input_tags.allow_nan
            return LastStep(flow, forest, member, takes_nan=takes_nan, takes_sparse_nan=False)
        raise NotFoldable(f"its classifier ({type(model).__name__}) cannot be folded")

    def _with_own_codes(self, model: Any, flow: Flow) -> Flow:
        """Put the codes of a forest's `categorical_features` in the places of those columns."""
        if getattr(model, "is_categorical_", None) is None:
            return flow
        columns, outputs = np.flatnonzero(model.is_categorical_).tolist(), list(flow.outputs)
        coded = self.tracer.through(model._categorical_encoder, flow.select(columns), "")
        for column, output in zip(columns, coded.outputs, strict=True):
            outputs[column] = output
        return replace(flow, outputs=outputs)

    def _booster(self, model: Any, flow: Flow) -> LastStep:
        trees = (saved := from_object(model)).trees
        if not trees or not trees.forest or not trees.link or trees.objective == "binary:logitraw":
            why = trees and (trees.fallback_reason or f"its objective is {trees.objective}")
            raise NotFoldable(
                f"its {type(model).__name__} cannot be folded: {why or 'it has pred_early_stop'}"
            )
        raw_names = [None if each.made_by else self.names[each.source] for each in flow.outputs]
        outputs = list(flow.outputs)
        for column, levels in booster_levels(trees, raw_names, self.options).items():
            if outputs[column].made_by:
                raise NotFoldable("one of its steps makes a pandas category")
            raw = Flow.raw([outputs[column].source])
            coded = self.tracer.apply(OwnCategories([levels]), raw, [(0, "encodes")])
            outputs[column] = coded.outputs[0]
        forest, member = trees.forest, Member(trees.scale, trees.link)

        def for_sparse() -> Forest | None:
            if saved.format == "xgboost":
                return with_zeros_missing(forest)
            sparse = read_lightgbm(saved.content, for_sparse=True)
            return (as_one_output(sparse) if sparse.n_outputs == 2 else sparse).forest

        return LastStep(replace(flow, outputs=outputs), forest, member, for_sparse=for_sparse)


def _calibrated(last: LastStep, fold: Any) -> LastStep:
    member = last.member
    if not (calibrator := from_member(fold, fold.calibrator_input, member.link, member.scale)):
        raise NotFoldable(
            "one of its folds lacks a class, or scales one-against-all scores by a temperature"
        )
    return replace(last, member=replace(member, calibrator=calibrator))
