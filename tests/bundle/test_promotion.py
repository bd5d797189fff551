"""A promotion says what it changes, is recorded, and can always be undone."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import pytest

import truerate
from tests.projects import FEATURES, classifier, customers
from truerate.bundle.store import Store


def test_a_rule_that_flags_nobody_is_warned_of_without_reading_the_features(project):
    project.run()
    project.set(decision={"threshold": 0.9999}).adopt(promote=False)
    (project.folder / "rows.parquet").unlink()
    flagged = classifier().predict(customers()[FEATURES]).sum()

    said = project.cli("promote", "v2").stdout

    assert "Rule: from argmax (above 0.5) to threshold 0.9999" in said
    assert f"WARNING: Class 1 goes from {flagged} rows ({flagged / 600:.2%}) to 0 " in said
    back = json.loads(project.cli("promote", "v1", "--json").stdout)
    assert back["current"] == Store(project.settings).resolve("v1")
    assert back["changes"]["shares"][1]["n_after"] == flagged
    assert "Promotions (3 of 3)" in project.cli("models").stdout


def test_another_model_is_compared_on_the_features(project):
    project.run()
    rows, fewer = customers(), ["age", "spend"]
    model = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1).fit(rows[fewer], rows.label)

    changes = project.adopt(model).changes

    assert changes.differences.features_dropped == ["plan"]
    assert changes.shares[1].n_before == classifier().predict(rows[FEATURES]).sum()
    assert changes.shares[1].n_after == model.predict(rows[fewer]).sum()
    assert truerate.promote("v1", project.settings).changes.differences.features_added == ["plan"]


@pytest.mark.parametrize("fault", ["gone", "manifest", "model", "features", "output", "record"])
def test_going_back_is_never_refused(project, fault):
    first, artifacts = Store(project.settings).current(), project.folder / "artifacts"
    second = artifacts / project.adopt(classifier(3)).version
    match fault:
        case "gone":
            shutil.rmtree(second)
        case "manifest" | "model":
            next(second.glob(f"{fault}.*")).write_text("{")
        case "features":
            (project.folder / "rows.parquet").unlink()
        case "output":
            project.set(output="out.duckdb")
            (project.folder / "out.duckdb").write_text("not a database")
        case "record":
            shutil.rmtree(artifacts / "promotions")
            (artifacts / "promotions").write_text("not a folder")

    promoted = truerate.promote("v1", project.settings)

    assert promoted == first
    assert truerate.models(project.settings)[0].is_current
    assert fault == "record" or "could not be checked" in promoted.changes.unchecked


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_every_promotion_is_recorded_even_at_once(empty, request, place):
    if place == "s3":
        empty.set(artifacts=request.getfixturevalue("s3"))
    first = empty.write(customers()).adopt().version
    second = truerate.calibrate(customers(), empty.settings, method="platt", promote=True).version
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Store(empty.settings).promote("v1"), range(3)))

    old, new = truerate.models(empty.settings)

    assert [each.promoted_by for each in old.promotions] == ["import", *["promote"] * 3]
    assert [(p.previous, p.version, p.promoted_by) for p in new.promotions] == [
        (first, second, "calibrate")
    ]
    assert new.parent == first


def test_a_damaged_record_hides_no_other(project, caplog):
    (project.folder / "artifacts/promotions/0.json").write_text("{")

    assert len(truerate.models(project.settings)[0].promotions) == 1
    assert "0.json" in caplog.text
