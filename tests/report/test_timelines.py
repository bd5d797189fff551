"""The charts over time: their lines and shades, and reading a date by pointer, touch or key."""

import numpy as np
import pytest
from selenium import webdriver

import truerate
from tests.projects import FEATURES, Project, classifier, customers, day
from tests.report.pages import PATIENCE, readouts, report, strokes, table
from tests.servers import program

pytestmark = pytest.mark.xdist_group("report")

FRAMES = [None if n in (20, 21) else customers(200, n) for n in range(50)]
UNLABELLED = 30
CSS = "css selector"


@pytest.fixture(scope="module")
def fifty_days(tmp_path_factory):
    """Two dates have no scores, and one has no labels."""
    project = Project(tmp_path_factory.mktemp("fifty"))
    project.set(labels="labels.parquet", horizon_days=1).write_days(FRAMES).adopt()
    project.write_days(
        [None if n == UNLABELLED else f for n, f in enumerate(FRAMES)], "labels.parquet"
    )
    for first, last in ((0, 19), (22, 49)):
        truerate.run(project.settings, start=day(first), end=day(last), as_of=day(50))
    return report(project, end=day(50))


def figures_of(n):
    predicted = classifier().predict_proba(FRAMES[n][FEATURES])[:, 1].mean()
    return f"{day(n)} predicted {predicted:.2%} actual {FRAMES[n].label.mean():.2%}"


def said(page):
    return page.locator("output").first.text_content()


def dot(page, n):
    """Return the centre of a date's dot. It must come before the dates that have none."""
    dots = page.locator(".timeline .mark-symbol").first.locator("path")
    dots.nth(n).scroll_into_view_if_needed()
    box = dots.nth(n).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_lines_break_at_dates_without_scores_or_labels(visit, fifty_days):
    page = visit(fifty_days)

    assert strokes(page, "predicted") == [20, 28]
    assert strokes(page, "actual") == [20, 8, 19]
    legend = page.locator(".timeline .legend").first.inner_text().splitlines()
    assert legend == ["predicted", "actual", "no scores", "outcomes overdue"]  # no recalibration
    assert "means of 7 days" in page.inner_text("#rates")


def test_weekly_dates_are_joined_and_not_averaged(visit, watched):
    watched.write_days([None if n % 7 else customers(200, n) for n in range(57)])
    watched.set(schedule="0 0 * * 5").backfill(57)

    for schedule in ("0 0 * * 5", None):
        page = visit(report(watched.set(schedule=schedule), end=day(57)))

        assert strokes(page, "actual") == [9]
        assert "7 days" not in page.inner_text("#rates")


def test_a_date_is_read_by_pointer_touch_and_keyboard(visit, fifty_days):
    page = visit(fifty_days)
    assert said(page).startswith(figures_of(49))

    page.mouse.move(*dot(page, 7))
    assert said(page).startswith(figures_of(7))
    page.locator(".timeline .plot").first.press("ArrowLeft")
    assert said(page).startswith(figures_of(6))

    phone = visit(fifty_days, width=390, has_touch=True)
    phone.touchscreen.tap(*dot(phone, 12))
    assert said(phone).startswith(figures_of(12))


def test_a_period_is_picked_by_drag_button_or_date(visit, fifty_days):
    page = visit(fifty_days)

    page.mouse.move(*dot(page, 3))
    page.mouse.down()
    page.mouse.move(*dot(page, 9))
    page.mouse.up()
    assert list(readouts(page)) == [str(day(n)) for n in range(3, 10)]
    assert strokes(page, "actual") == [7]
    assert "means of 7 days" not in page.inner_text("#rates")

    page.click("text=4 weeks")
    assert strokes(page, "predicted") == [28]
    page.fill("[name=first]", str(day(47)))
    assert strokes(page, "predicted") == strokes(page, "actual") == [3]


def test_firefox_draws_the_charts_and_reads_a_date(fifty_days):
    """Playwright cannot drive Debian's Firefox."""
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as firefox:
        firefox.implicitly_wait(PATIENCE / 1000)
        firefox.get(fifty_days.as_uri())
        chart = firefox.find_element(CSS, "#rates .timeline[data-state=drawn]")
        eighth_dot = chart.find_element(CSS, ".mark-symbol path:nth-child(8)")
        firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", chart)
        webdriver.ActionChains(firefox).move_to_element(eighth_dot).perform()

        said = chart.find_element(CSS, "output").get_property("textContent")
        line = chart.find_element(CSS, ".predicted_marks path")
        assert said.startswith(figures_of(7))
        assert line.get_attribute("d").count("M") == 2
        assert line.value_of_css_property("stroke") == "rgb(31, 111, 235)"


def test_fitted_dates_and_recalibration_are_named(visit, watched):
    frames = [customers(2000, n, shift=1) for n in range(7)]
    watched.write_days(frames).adopt(data=customers(2000, 0).assign(score_date=day(0)))
    watched.backfill(6)
    truerate.recalibrate(watched.settings, as_of=day(6), days=2, promote=True)
    watched.run(day(6))

    page = visit(report(watched, end=day(6)))

    first, second, *_, last = readouts(page).values()
    assert first.endswith("fitted on, so not judged")
    assert "fitted on" not in second
    assert "without recalibration" in last
    assert "without recalibration" in page.locator(".timeline .legend").first.inner_text()


def test_early_estimates_have_a_band_a_table_and_vintage_curves(visit, project):
    frames = [customers(500, n).assign(id=lambda f, n=n: f.id + 500 * n) for n in range(16)]
    delays = np.random.default_rng(0).integers(1, 7, 500)
    events = [
        f.assign(event_date=[day(n + int(d)) for d in delays])[f.label == 1][["id", "event_date"]]
        for n, f in enumerate(frames)
    ]
    project.write_days(frames).write_days(events, "dated.parquet")
    project.query_file("events", "select id, event_date from 'dated.parquet'").set(horizon_days=6)
    project.backfill(16, as_of=day(15))
    stored = (
        truerate.query("latest_estimates", project.settings)
        .drop_nulls("estimate")
        .row(0, named=True)
    )

    page = visit(report(project, end=day(15)))

    oldest = table(page, "Where each open date will probably end")[-1]
    assert oldest["date"] == str(stored["score_date"])
    assert (
        oldest["90% interval"] == f"{stored['estimate_low']:.1%} to {stored['estimate_high']:.1%}"
    )
    assert f"early estimate {stored['estimate']:.2%}" in readouts(page)[oldest["date"]]
    assert page.locator(".band_marks path").bounding_box()["height"] > 2
    assert page.locator("#coming .chart .mark-line path").count() == 2  # so far, and expected
