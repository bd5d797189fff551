"""Make a report, and read a page as its reader would."""

import truerate

HOSTILE = "</script><b>"
PATIENCE = 180_000  # ms: a browser's first start on a busy machine can take over 30 s


def report(project, **period):
    return truerate.write_report(project.settings, path=project.folder / "report.html", **period)


def wait_for_charts(page):
    page.wait_for_function("!document.querySelector('.chart[data-state=drawing]')")


def table(within, title):
    """Return the first table with this in its title, as a dictionary for each row."""
    rows = within.locator("figure.table", has_text=title).first.locator("tbody tr")
    return rows.evaluate_all(
        "rows => rows.map(row => Object.fromEntries("
        "[...row.cells].map(cell => [cell.dataset.name, cell.textContent])))"
    )


def readouts(page):
    """Step through the first chart's dates with the keyboard. Return what is said of each."""
    plot, said = page.locator(".timeline .plot").first, {}
    plot.press("Home")
    while (text := page.locator("output").first.text_content().strip())[:10] not in said:
        said[text[:10]] = text[11:]
        plot.press("ArrowRight")
    return said


def strokes(page, line):
    """Return how many points each unbroken piece of the first chart's line has."""
    path = page.locator(".timeline").first.locator(f".{line}_marks path").get_attribute("d")
    return [piece.count("L") + 1 for piece in path.split("M")[1:]]


def colour(element, name):
    """Return a computed colour's red, green and blue, from 0 to 255."""
    return element.evaluate(
        "(e, name) => getComputedStyle(e)[name].match(/[\\d.]+/g).slice(0, 3).map(Number)", name
    )
