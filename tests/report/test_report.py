"""The report in a real browser, and the ready queries."""

import csv
import io

import pytest

import truerate
from tests.projects import Project, classifier, customers, day
from tests.servers import program
from truerate import SettingsError
from truerate.api.insight import ready_queries

HOSTILE = "</script><b>"
pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("history"))
    project.set(labels="rows.parquet", horizon_days=1, segments=["region"])
    frames = [customers(900, n, shift=-2 * (n > 4), n_classes=3) for n in range(10)]
    names = {"label": {0: HOSTILE, 1: "b", 2: "c"}, "region": {"north": HOSTILE, "south": "=1+1"}}
    frames = [frame.assign(**{c: frame[c].map(to) for c, to in names.items()}) for frame in frames]
    project.write_days(frames).adopt(classifier(3), classes=[HOSTILE, "b", "c"])
    project.backfill(8)
    truerate.recalibrate(project.settings, as_of=day(8), days=2, promote=True)
    project.adopt(classifier(3), classes=[HOSTILE, "b", "c"], data=frames[7])
    project.backfill(10, as_of=day(9))
    project.write(frames[9], "test.parquet")
    return project


@pytest.mark.parametrize("width", [1200, 375])
@pytest.mark.parametrize("command", ["report", "evaluate"])
def test_a_page_draws_its_charts_offline_and_text_stays_text(history, command, width):
    playwright, path = pytest.importorskip("playwright.sync_api"), history.folder / "page.html"
    if command == "report":
        truerate.write_report(history.settings, path=path, end=day(9))
    else:
        truerate.evaluate(history.folder / "test.parquet", history.settings, html=path)
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    complaints, requests = [], []

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program("chromium"), args=quiet).new_page(
            viewport={"width": width, "height": 800}
        )
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('.chart')].every(c => "
            "c.querySelector('.mark-line path'))"
        )

        assert page.locator(".chart svg").count() == (9 if command == "report" else 6)
        assert HOSTILE in page.inner_text("body")
        assert page.locator("b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if command == "report":
            assert "an alert has been open since 2024-03-06" in page.inner_text("h1")
    assert (complaints, requests) == ([], [path.as_uri()])


def test_each_ready_query_runs_by_name(history):
    def ask(name, **parameters):
        asked.add(name)
        return truerate.query(name, history.settings, **parameters)

    asked, scores = set(), history.scores()
    assert ask("drift_by_week").filter(**{"class": "b"})["n_rows"].to_list() == [2700, 5400]
    assert ask("drift_by_month")["actual"].sum() == pytest.approx(1)
    assert ask("worst_segments")["class"][0] == HOSTILE
    best = scores[scores.score_date == str(day(9))].nlargest(3, "probability_c").probability_c
    assert ask("top", n=3, by="probability_c")["probability_c"].to_list() == best.tolist()
    assert (
        ask("history", id=7)["margin_b"].to_list()
        == scores[scores.id == 7].sort_values("score_date").margin_b.tolist()
    )
    newest = truerate.load(history.settings).version
    assert ask("compare_versions", a="v1", b=newest)["n_rows"].to_list() == [7200] * 3 + [900] * 3
    assert ask("top")[f"probability_{HOSTILE}"].is_sorted(descending=True)
    assert ask("drift")["n_rows"].to_list() == [9000] * 3
    assert ask("latest")["rank"].to_list() == list(range(1, 901))
    assert ask("class_shares")["share"].is_between(0, 1).all()
    assert ask("lift")["decile"].max() == 10
    assert ask("latest_estimates").is_empty()  # these two need `events`
    assert ask("vintages").is_empty()
    assert asked == set(ready_queries())


def test_csv_never_holds_a_formula(history):
    printed = history.cli(
        "query", "select distinct region, -1 as n from scores order by 1", "--csv"
    )

    assert list(csv.reader(io.StringIO(printed.stdout))) == [
        ["region", "n"],
        [HOSTILE, "-1"],
        ["'=1+1", "-1"],
    ]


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
