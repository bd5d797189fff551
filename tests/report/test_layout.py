"""Both pages on a phone, on paper and in the dark."""

import subprocess

import pytest

from tests.report.pages import colour
from tests.servers import program

pytestmark = [
    pytest.mark.xdist_group("report"),
    pytest.mark.parametrize("command", ["report", "evaluate"]),
]

PAPER = 624  # pixels of a letter page, inside margins of an inch


def beyond(page, selector, width):
    """Return what sticks out of the page, or out of the box that holds it."""
    return page.locator(selector).evaluate_all(
        """(all, width) => all.filter(each => {
            const edge = Math.min(width, each.closest("figure").getBoundingClientRect().right);
            return each.getBoundingClientRect().right > edge + 1;
        }).map(each => each.textContent)""",
        width,
    )


def test_a_phone_shows_every_figure_without_scrolling_sideways(visit, pages, command):
    page = visit(pages[command], width=390)

    assert page.locator("td.number:visible").count() > 50
    assert beyond(page, "td:visible, svg", 390) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("width", [390, 1400])
def test_printing_cuts_no_chart_or_table(visit, pages, command, width, tmp_path):
    page = visit(pages[command], width=width, color_scheme="dark")
    margins = dict.fromkeys(("top", "right", "bottom", "left"), "1in")
    page.pdf(path=tmp_path / "page.pdf", margin=margins)
    printed = subprocess.check_output([program("pdftotext"), tmp_path / "page.pdf", "-"], text=True)

    # A printer lays the page out again, and runs no script to draw the charts anew.
    page.emulate_media(media="print")
    page.add_style_tag(content=f"body {{ width: {PAPER}px; margin: 0 }}")

    assert beyond(page, "td:visible, svg", PAPER) == []
    assert max(colour(page.locator("body"), "color")) < 100
    assert printed.count("predicted") >= page.locator("svg:has-text('predicted')").count() > 0


@pytest.mark.parametrize("forced", ["none", "active"])
def test_charts_are_light_on_a_dark_page(visit, pages, command, forced):
    page = visit(pages[command], color_scheme="dark", forced_colors=forced)

    assert max(colour(page.locator("html"), "backgroundColor")) < 40
    assert min(colour(page.locator("svg text").first, "fill")) > 140
    for line in page.locator(".chart").first.locator(".mark-line path").all():
        assert max(colour(line, "stroke")) > 160
