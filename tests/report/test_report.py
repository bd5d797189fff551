"""What the report says: the verdict, the episodes, and what moved in each."""

from datetime import UTC, datetime

import lightgbm
import numpy as np
import pytest

import truerate
from tests.outputs import location
from tests.projects import FEATURES, classifier, customers, day
from tests.report.pages import HOSTILE, colour, readouts, report, table, wait_for_charts
from truerate import DataError, SettingsError, TruerateError

pytestmark = pytest.mark.xdist_group("report")


def test_the_verdict_leads_with_the_name_the_gap_and_the_time(visit, watched):
    frames = [customers(2000, n, shift=2 * (n > 3)) for n in range(6)]
    watched.write_days(frames).set(name="retention", label_name="churn").backfill(6)
    shifted = [frames[4], frames[5]]
    predicted = np.mean([classifier().predict_proba(f[FEATURES])[:, 1] for f in shifted])
    actual = np.mean([f.label for f in shifted])

    page = visit(report(watched, end=day(6)))

    assert page.inner_text("header strong") == "retention"
    made_at = datetime.fromisoformat(page.get_attribute("time", "datetime"))
    assert 0 <= (datetime.now(UTC) - made_at).total_seconds() < 600
    assert "Needs attention" in page.inner_text("h1")
    assert "The model underestimates churn" in page.inner_text("h1")
    assert page.inner_text(".gaps figcaption") == f"Churn, {day(4)} to {day(5)}"
    gap = f"{100 * (actual - predicted):+.1f} points"
    assert page.locator(".gaps dd").all_inner_texts() == [f"{predicted:.1%}", f"{actual:.1%}", gap]
    assert "class 1" not in page.inner_text("body").lower()
    links = page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    assert links == ["", "#rates", "#moved", "#ranking", "#job"]  # no estimates, no challengers


@pytest.mark.parametrize("n_good_nights", [0, 2])
def test_a_failed_night_leads(visit, watched, n_good_nights):
    for n in range(n_good_nights):
        watched.run(day(n))
    with pytest.raises(TruerateError):
        watched.write(customers().drop(columns="age")).run(day(n_good_nights))

    page = visit(report(watched, end=day(n_good_nights)))

    assert f"Needs attention\nScoring {day(n_good_nights)} failed." in page.inner_text("h1")
    assert table(page, "Latest runs")[0]["outcome"] == "failed"


def test_dates_whose_labels_are_gone_are_overdue_and_not_pending(visit, project):
    project.write(customers(), "labels.parquet").set(labels="labels.parquet", horizon_days=1)
    project.run()
    (project.folder / "labels.parquet").unlink()
    for n in range(1, 10):
        with pytest.raises(TruerateError):
            project.run(day(n))

    page = visit(report(project, end=day(9)))

    assert "Needs attention" in page.inner_text("h1")
    standings = [text.split()[-1] for text in readouts(page).values()]
    assert standings == ["overdue"] * 6 + ["pending"] * 4


def test_a_first_night_without_labels_gives_its_mean_and_says_how_to_set_them(visit, project):
    project.run()
    predicted = classifier().predict_proba(customers()[FEATURES])[:, 1].mean()

    page = visit(report(project, end=day(0)))

    assert "Not checked yet" in page.inner_text("h1")
    assert page.locator(".gaps dd").all_inner_texts() == [f"{predicted:.1%}"]
    assert "set labels and horizon_days" in page.inner_text("header")
    assert page.locator(".chart").count() == 0


def test_each_episode_shows_what_moved_in_its_own_dates(visit, watched):
    frames = [customers(3000, n) for n in range(18)]
    for n in (4, 5):  # the north's outcomes rise, and everyone's age
        north = customers(3000, n, shift=4).label
        frames[n] = frames[n].assign(
            label=north.where(frames[n].region == "north", frames[n].label)
        )
        frames[n]["age"] += 8
    watched.set(segments=["region"]).adopt(data=customers(6000, 50))
    watched.write_days(frames).backfill(18)

    page = visit(report(watched, end=day(18)))

    episode = page.locator(".episode", has_text="underestimates")
    assert "cleared" in episode.locator(".badge").inner_text()
    assert episode.locator(".figures").inner_text().startswith(f"{day(4)} to {day(5)}:")
    in_north = [f.label[f.region == "north"] for f in frames[4:6]]
    segment, feature = table(episode, "Segments")[0], table(episode, "Features")[0]
    assert (segment["value"], segment["actual"]) == ("north", f"{np.hstack(in_north).mean():.1%}")
    assert feature["feature"] == "age"
    assert float(feature["usual mean"]) == pytest.approx(customers(6000, 50).age.mean(), abs=0.01)
    assert float(feature["mean"]) == pytest.approx(np.mean([f.age for f in frames[4:6]]), abs=0.01)
    assert episode.locator(".chart .mark-symbol path").count() == 10
    # The shade is on the dates that caused it, and not on those over which it cleared.
    shaded = [date for date, text in readouts(page).items() if "underestimates" in text]
    assert shaded == [str(day(4)), str(day(5))]
    red, green, _ = colour(page.locator(".shades_marks path").first, "fill")
    assert red > 2 * green


def test_a_period_inside_an_episode_shows_its_alert(visit, history):
    page = visit(report(history, start=day(6), end=day(7)))

    assert "Needs attention" in page.inner_text("h1")
    assert f"{day(5)} to {day(7)}" in page.locator(".episode.is-open").first.inner_text()
    assert all("alert: " in text for text in readouts(page).values())


def test_every_segment_alert_is_there_and_null_is_not_empty(visit, watched):
    values = np.array([None, "", *(f"shop {n}" for n in range(23))])
    frames = [
        customers(10_000, n, shift=3 * (n > 1)).assign(shop=np.resize(values, 10_000))
        for n in range(4)
    ]
    watched.set(segments=["shop"]).write_days(frames).backfill(4)

    page = visit(report(watched, end=day(4)))

    alerts = table(page, "Segment alerts: 25 open")
    assert {row["value"] for row in alerts} == {"NULL", "(empty)", *values[2:]}
    assert {row["alert"] for row in alerts} == {"open"}
    assert (
        page.locator("figure", has_text="Segment alerts").locator("summary").inner_text()
        == "5 more"
    )
    assert [row["alert"] for row in table(page, "surest gaps")] == ["open"] * 25
    messages = " ".join(watched.sql("from alerts")["message"])
    assert "shop is NULL:" in messages and "shop is '':" in messages


def test_every_class_has_a_chart_in_the_order_of_its_number(visit, empty):
    rows = customers(1200).assign(label=lambda frame: frame.id % 12 + 1)
    model = lightgbm.LGBMClassifier(n_estimators=1, num_leaves=2, verbosity=-1, n_jobs=1)
    empty.write_days([rows, rows]).set(labels="rows.parquet", horizon_days=1)
    empty.adopt(model.fit(rows[FEATURES], rows.label))
    empty.backfill(2)

    page = visit(report(empty, end=day(2)))
    page.locator("#rates summary", has_text="4 more classes").click()
    page.wait_for_function("document.querySelectorAll('#rates [data-state]').length == 12")
    wait_for_charts(page)

    titles = page.locator("#rates .chart:has(svg) figcaption").all_inner_texts()
    assert titles == [f"Class {n}" for n in range(1, 13)]
    assert [row["class"] for row in table(page, "Each class")] == [str(n) for n in range(1, 13)]


def test_a_challenger_is_judged_or_says_why_not(visit, watched):
    frames = [customers(2000, n, shift=1.5) for n in range(5)]
    better = watched.adopt(data=customers(4000, 9, shift=1.5), promote=False).version
    watched.write_days(frames).set(challengers=[better]).backfill(5)

    page = visit(report(watched.set(challengers=[better, "v9"]), end=day(5)))

    assert page.locator("#challengers h3").all_inner_texts() == [
        f"{better} better",
        "v9 not compared",
    ]
    published, challenger = table(page, "On the same 10,000 rows")
    assert float(challenger["log loss"]) < float(published["log loss"])
    assert published["actual"] == f"{np.mean([f.label for f in frames]):.1%}"


@pytest.mark.parametrize("kind", ["postgres", "delta", "s3"])
def test_the_report_is_the_same_from_any_output(visit, watched, request, kind):
    watched.set(segments=["region"]).adopt(data=customers(2000, 50))
    watched.write_days([customers(2000, n, shift=3 * (n > 1)) for n in range(4)])
    sections = []
    for output in ("output", location(request, kind)):
        watched.set(output=output).backfill(4)
        page = visit(report(watched, end=day(4)))
        sections.append([page.inner_text(part) for part in ("h1", "#rates", "#moved", "#ranking")])

    assert sections[0] == sections[1]
    assert "The model underestimates the outcome" in sections[1][2]


def test_a_period_without_dates_says_what_to_change(project):
    with pytest.raises(DataError, match="Run `truerate run` first"):
        report(project)
    project.run()

    with pytest.raises(SettingsError, match=r"after its end on 2024-03-01\. Swap them"):
        report(project, start=day(1), end=day(0))
    with pytest.raises(DataError, match=r"The scores end on 2024-03-01.*earlier --from"):
        report(project, start=day(1))


@pytest.mark.parametrize("command", ["report", "evaluate"])
def test_text_stays_text(visit, pages, command):
    page = visit(pages[command])

    assert HOSTILE in page.inner_text("header")
    assert HOSTILE in page.inner_text("main")
    assert page.locator("b").count() == 0


@pytest.mark.parametrize("name", ["keep.toml", "keep.html"])
def test_a_page_replaces_an_earlier_page_and_no_other_file(project, name):
    project.run()
    theirs, ours = project.folder / name, project.folder / "report.html"
    theirs.write_text("mine")

    with pytest.raises(SettingsError, match="not a page from truerate"):
        truerate.write_report(project.settings, path=theirs)
    with pytest.raises(SettingsError, match="not a page from truerate"):
        truerate.evaluate(customers(), project.settings, html=theirs)

    assert theirs.read_text() == "mine"
    truerate.evaluate(customers(), project.settings, html=ours)
    evaluation = ours.read_text()
    assert truerate.write_report(project.settings, path=ours).read_text() != evaluation
