"""Write a project: a starter for the user's own data, or the flights example, run in full."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truerate.errors import SettingsError, listing
from truerate.settings import FILE_NAME
from truerate.warehouse.faults import explained
from truerate.warehouse.sql import PACKAGED

EXAMPLE = Path(__file__).parent.parent / "example"
QUERIES = ("features.sql", "labels.sql", "training.sql")
FIRST_NIGHT, LAST_NIGHT = "2013-05-01", "2013-12-30"  # the weather ends there


@dataclass(frozen=True)
class Demo:
    folder: Path
    by_month: list[dict[str, Any]]
    alerts: list[str]
    report: Path


def init(folder: str | Path = ".") -> list[Path]:
    """Write a commented project, and return its files."""
    files = {f"sql/{name}": PACKAGED / "starter" / name for name in QUERIES}
    return _copy({FILE_NAME: EXAMPLE / "starter.toml", **files}, Path(folder))


def demo(folder: str | Path = "truerate-demo") -> Demo:
    """Train on New York's flights of January to March 2013, calibrate on April, run the rest."""
    from truerate.api import bundles, insight, nights, versions

    folder = Path(folder).absolute()
    files = {f"sql/{name}": PACKAGED / name for name in (*QUERIES, "calibration.sql")}
    files |= {
        f"data/{name}": EXAMPLE / name
        for name in ("flights.parquet", "weather.parquet", "README.md")
    }
    _copy({FILE_NAME: EXAMPLE / "flights.toml", **files}, folder)
    if len(versions.models(folder)) < 2:
        bundles.train(folder)
        bundles.calibrate(folder / "sql/calibration.sql", folder, promote=True)
    nights.run(folder, start=FIRST_NIGHT, end=LAST_NIGHT, as_of=LAST_NIGHT)
    alerts = "select message from alerts where segment is null order by score_date, sequence"
    return Demo(
        folder,
        insight.query("drift_by_month", folder).to_dicts(),
        insight.query(alerts, folder)["message"].to_list(),
        insight.write_report(folder, path=folder / "report.html", end=LAST_NIGHT),
    )


def _copy(files: dict[str, Path], folder: Path) -> list[Path]:
    """Copy files into the folder, unless that would overwrite anything different."""
    targets = {folder / name: source for name, source in files.items()}
    with explained(f"write to {folder}"):
        if theirs := [
            t for t, s in targets.items() if t.exists() and t.read_bytes() != s.read_bytes()
        ]:
            raise SettingsError(f"This would overwrite {listing(theirs)}. Give an empty folder.")
        for target, source in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    return list(targets)
