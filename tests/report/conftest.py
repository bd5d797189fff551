"""Real browsers, and a project of three classes whose texts are awkward."""

from contextlib import ExitStack

import pytest

import truerate
from tests.projects import Project, classifier, customers, day
from tests.report.pages import HOSTILE, PATIENCE, wait_for_charts
from tests.servers import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def playwright():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def chromium(playwright):
    with playwright.chromium.launch(executable_path=program("chromium"), args=QUIET) as browser:
        yield browser


@pytest.fixture
def visit(chromium):
    """Open a page, and wait for its charts. It may neither complain nor ask for anything."""
    complaints = []

    def open_page(path, width=1100, browser=chromium, **options):
        viewport = {"width": width, "height": 900}
        page = stack.enter_context(browser.new_context(viewport=viewport, **options)).new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda r: r.url == path.as_uri() or complaints.append(r.url))
        page.goto(path.as_uri())
        wait_for_charts(page)
        return page

    with ExitStack() as stack:
        yield open_page
    assert complaints == []


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """Ten days. The rates shift on the sixth, and the ninth has a new version."""
    project = Project(tmp_path_factory.mktemp("history"))
    project.set(labels="rows.parquet", horizon_days=1, segments=["region"], name=HOSTILE)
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


@pytest.fixture(scope="session")
def pages(history):
    report = truerate.write_report(history.settings, path=history.folder / "r.html", end=day(9))
    evaluation = history.folder / "e.html"
    truerate.evaluate(history.folder / "test.parquet", history.settings, html=evaluation)
    return {"report": report, "evaluate": evaluation}
