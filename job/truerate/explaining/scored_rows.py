"""Query a night's features again, to explain its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from truerate.bundle.bundle import Bundle
from truerate.columns.features import Inputs
from truerate.columns.keys import key_columns
from truerate.errors import DataError, NoRows, SettingsError
from truerate.explaining.reasons import explained_outputs, reason_groups, summed_by_reason
from truerate.model.interface import Explained
from truerate.project import Project
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Row, Session
from truerate.warehouse.sql import literal, quote

SAMPLE_ROWS = 2_048


@dataclass(frozen=True)
class Contribution:
    feature: str
    value: object
    shap: float


@dataclass(frozen=True)
class Reason:
    reason: str
    shap: float


@dataclass(frozen=True)
class RowExplanation:
    """`base_margin` and the contributions sum to what `sums_to` names, which is mostly `margin`."""

    score_date: date
    model_version: str
    predicted_class: object
    explained_class: str
    probability: float
    margin: float
    base_margin: float
    contributions: list[Contribution]  # largest first
    sums_to: Explained
    reasons: list[Reason]  # as in `scores`, strongest first; empty without `reason_texts`


def _features(rows: Rows, rest: str) -> pa.Table:
    return rows.session.table(f"from ({rows.select}) {rest}").rename_columns(rows.names)


def sample_features(
    session: Session, bundle: Bundle, data: str | pa.Table | None, day: date
) -> Inputs:
    return bundle.contract.read(sample_table(session, data, day, SAMPLE_ROWS))


def sample_table(session: Session, data: str | pa.Table | None, day: date, n_rows: int) -> pa.Table:
    def sample() -> pa.Table:
        if isinstance(data, pa.Table):
            rows = Rows.of_table(session, data)
        else:
            query = Query.of(session.settings, "features", data)
            rows = (
                query.open(session, {"score_date": day, "as_of": day})
                if data
                else query.open_date(session, day, day)
            )
        table = _features(rows, f"using sample reservoir({n_rows} rows) repeatable (0)")
        if not table.num_rows:
            raise NoRows(f"{rows.name} has no rows for {day}.")
        return table

    return session.retrying(sample, "read the features")


def explain_scored_row(project: Project, values: Sequence[str], day: date) -> RowExplanation:
    session, (ids, _) = project.session, key_columns(project.settings)
    if len(values) != len(ids):
        raise SettingsError(f"Give --id once for each of {', '.join(ids)}, in that order.")
    shown = "/".join(values)

    def where(names: Sequence[str]) -> str:
        pairs = zip(names, values, strict=True)
        return "where " + " and ".join(f"{quote(name)} = {literal(value)}" for name, value in pairs)

    def read() -> tuple[Row, pa.Table]:
        scores = project.output.read("scores", day, day)
        if not (found := session.rows(f"from ({scores}) {where(ids)}") if scores else []):
            raise DataError(
                f"No row with the id {shown} was scored on {day}. Check --id and --date."
            )
        rows = Query.of(session.settings, "features").open_date(session, day, day)
        return found[0], _features(rows, where([rows.require(name)[0] for name in ids]))

    stored, table = session.retrying(read, "read the row")
    bundle = project.store.load(stored["model_version"])
    prediction, margins = bundle.predict(table), bundle.classes.columns("margin")
    if prediction.margins.T.tolist() != [[stored[name] for name in margins]]:
        raise DataError(
            f"The features of {shown} no longer give the margin that was stored on {day}, so they "
            "cannot explain it. Set reasons to keep explanations with each night's scores."
        )
    explainer, inputs = bundle.model.explainer(), prediction.inputs
    index, positions = int(explained_outputs(bundle, prediction)[0]), inputs.positions
    shap = explainer.contributions(inputs, index)[:, 0]
    texts = project.settings.reason_texts
    groups = reason_groups(bundle, texts) if texts else {}
    reasons = map(Reason, groups, summed_by_reason(shap, groups).tolist(), strict=True)
    return RowExplanation(
        day,
        bundle.version,
        stored["predicted_class"],
        bundle.classes.output_names[index],
        stored[bundle.classes.columns("probability")[index]],
        stored[margins[index]],
        float(explainer.bases[index]),
        [
            Contribution(
                bundle.features[i].name, table.column(positions[i])[0].as_py(), float(shap[i])
            )
            for i in np.argsort(-np.abs(shap)).tolist()
            if i in positions
        ],
        explainer.sums_to,
        sorted((each for each in reasons if each.shap > 0), key=lambda each: -each.shap),
    )
