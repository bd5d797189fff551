"""`evaluate`: its headline agrees with its figures, and its curves show what there is."""

import lightgbm
import numpy as np
import pytest

import truerate
from tests.projects import FEATURES, classifier, customers
from tests.report.pages import colour, table
from truerate.calibration.metrics import measure

pytestmark = pytest.mark.xdist_group("report")


def evaluated(visit, project, rows):
    path = project.folder / "evaluation.html"
    return truerate.evaluate(rows, project.settings, html=path), visit(path)


def test_good_bad_and_unclear_look_different(visit, project):
    few = customers(30, seed=3, shift=-1.2)
    cases = {"usable": customers(5000), "off": customers(5000, shift=1), "unclear": few}
    tones = {}
    for verdict, rows in cases.items():
        evaluation, page = evaluated(visit, project, rows)
        assert evaluation.verdict == verdict
        tones[verdict] = colour(page.locator("h1 strong"), "color")

    assert "30 rows are too few to tell" in page.inner_text("h1")
    assert (np.argmax(tones["usable"]), np.argmax(tones["off"])) == (1, 0)  # green, and red
    assert len(set(map(tuple, tones.values()))) == 3
    assert {"rows before", "actual before", "rows after", "actual after"} < {
        *table(page, "by bin of probability")[0]
    }


def test_a_right_mean_with_wrong_probabilities_is_called_that(project):
    rows = customers(5000)
    project.adopt(data=customers(5000, seed=1))
    shuffled = rows.assign(label=np.random.default_rng(0).permutation(rows.label))

    evaluation = truerate.evaluate(shuffled, project.settings)

    worst = evaluation.after.by_class[1].worst_bin
    assert evaluation.verdict == "off"
    assert evaluation.diagnosis[-1].startswith("The mean is right, but the probabilities are not")
    assert (
        f"at {worst.predicted_mean:.1%}, it is {worst.actual_rate:.1%}" in evaluation.diagnosis[-1]
    )


def test_one_row_is_not_the_worst_bin_and_does_not_bend_the_curve():
    probability = np.array([[0.2] * 500 + [0.6] * 500 + [0.99]])
    labels = np.array([1] * 100 + [0] * 400 + [1] * 250 + [0] * 250 + [0])

    scores = measure(probability, labels, labels).by_class[1]

    assert scores.worst_bin.count == 500
    assert scores.worst_bin.gap == pytest.approx(-0.1)
    assert [(each.n_rows, each.actual_rate) for each in scores.curve] == [
        (500, 0.2),
        (501, pytest.approx(250 / 501)),
    ]


def test_a_rare_class_fills_its_chart(visit, empty):
    rows = customers(40_000, shift=-5)
    model = lightgbm.LGBMClassifier(**classifier().get_params() | {"min_child_samples": 1000})
    empty.adopt(model.fit(rows[FEATURES], rows.label))

    _, page = evaluated(visit, empty, customers(20_000, seed=1, shift=-5))

    assert rows.label.mean() < 0.008
    centres = [dot.bounding_box()["x"] for dot in page.locator(".mark-symbol path").all()]
    assert len(centres) >= 8
    assert max(centres) - min(centres) > page.locator(".chart svg").bounding_box()["width"] / 2
