"""`monitored`: an offer that prevents churn is not a model that overestimates."""

import pytest

from tests.projects import FEATURES, classifier, customers, day
from truerate import DataError


def with_offers(seed):
    """A fifth get no offer. Among the rest, it keeps all but a quarter of those who would go."""
    rows = customers(3000, seed).assign(is_control=lambda x: x.id % 5 == 0)
    return rows.assign(label=rows.label * (rows.is_control | (rows.id % 4 == 0)))


@pytest.mark.parametrize("only_positives", [False, True])
def test_only_the_control_group_is_compared_with_outcomes(watched, only_positives):
    frames = [with_offers(seed) for seed in range(12)]
    watched.set(monitored="is_control", segments=["region"]).write_days(frames)
    if only_positives:
        watched.query_file("labels", "from 'rows.parquet' where label = 1").set(unlabelled=0)

    assert not watched.backfill(12).monitored.events

    last, control = watched.overall()[-1].to_dicts()[0], frames[-1].query("is_control")
    assert (last["n_scored"], last["n_labelled"], last["status"]) == (3000, 600, "ok")
    assert last["actual_rate"] == pytest.approx(control.label.mean())
    predicted = classifier().predict_proba(control[FEATURES])[:, 1].mean()
    assert last["predicted_mean_labelled"] == pytest.approx(predicted)
    north = watched.sql(
        f"from monitoring where segment_value = 'north' and score_date = '{day(11)}'"
    )
    assert north["actual_rate"].item() == pytest.approx(
        control.query("region == 'north'").label.mean()
    )
    assert watched.scores().is_control.sum() == 12 * 600


def test_without_it_the_same_offers_raise_an_alert(watched):
    result = watched.write_days([with_offers(seed) for seed in range(12)]).backfill(12)

    assert [event["direction"] for event in result.monitored.open_alerts] == ["overestimates"]


def test_the_column_must_say_true_or_false(watched):
    with pytest.raises(DataError, match="region is VARCHAR, and monitored needs true or false"):
        watched.set(monitored="region").run()
