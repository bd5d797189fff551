"""The `drift` query, for the report and for alerts."""

from datetime import date, timedelta

from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row
from truerate.warehouse.sql import literal, packaged, with_values

DRIFT_DAYS = 28  # by default. Whole weeks, so that every weekday has its usual share.


def drift_start(last: date) -> date:
    return last - timedelta(DRIFT_DAYS - 1)


def read_drift(
    output: Output, first: date, last: date, *, class_name: str = "", model_id: str | None = None
) -> list[Row]:
    """Return a row for each feature, over the dates of one model or of all."""
    session = output.session
    select = with_values(
        packaged("queries/drift"), {"start": first, "end": last, "class": class_name}
    )
    of_model = f"model_id = {literal(model_id)}" if model_id else "true"

    def read() -> list[Row]:
        histograms = output.read_or_empty("feature_histograms", first, last)
        session.define("feature_histograms", f"from ({histograms}) where {of_model}")
        session.define("feature_drift", output.read_or_empty("feature_drift", first, last))
        return session.rows(select)

    return session.retrying(read, "read feature_histograms")
