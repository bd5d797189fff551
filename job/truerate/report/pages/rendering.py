"""Fill a template, and write the page. Jinja escapes every value, so users' text stays text."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2

from truerate.errors import SettingsError
from truerate.report import formats
from truerate.report.pages.vega import vega_script
from truerate.report.tables import cell
from truerate.settings import Settings
from truerate.warehouse.faults import explained

_OWN_TITLE = b"<title>truerate: "


def render(template: str, settings: Settings, **values: object) -> str:
    made_at = datetime.now(UTC).astimezone(ZoneInfo(settings.timezone))
    page = _environment().get_template(template)
    return page.render(project=settings.name or settings.folder.name, made_at=made_at, **values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: list[Callable[..., object]] = [asdict, cell, formats.percent, formats.points]
    environment.filters |= {each.__name__: each for each in filters}
    environment.tests["remark"] = lambda value: isinstance(value, formats.Remark)
    environment.globals |= {"vega_script": vega_script, "period": formats.period}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def save_page(page: str, path: Path) -> None:
    """Write a page. The only file that it replaces is an earlier page."""
    with explained(f"write {path}"):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as earlier:
                if _OWN_TITLE not in earlier.read(1024):
                    raise SettingsError(
                        f"{path} exists, and is not a page from truerate. Give another path."
                    )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8")
