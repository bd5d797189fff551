"""Write a project: a starter for the user's own data, or an example, run in full."""

import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, overload

from truerate.errors import SettingsError, listing
from truerate.settings import FILE_NAME, Settings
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


@dataclass(frozen=True)
class ChurnDemo:
    """When a simulated shift began, and the weekly runs that first told of it."""

    folder: Path
    shift_began: date
    first_warned: date | None
    first_alerted: date | None
    warning: str | None
    alert: str | None
    report: Path
    is_simulated: bool = True


def init(folder: str | Path = ".") -> list[Path]:
    """Write a commented project, and return its files."""
    files = {f"sql/{name}": PACKAGED / "starter" / name for name in QUERIES}
    return _copy({FILE_NAME: EXAMPLE / "starter.toml", **files}, Path(folder))


@overload
def demo(folder: str | Path | None = None, *, example: Literal["flights"] = ...) -> Demo: ...
@overload
def demo(folder: str | Path | None = None, *, example: Literal["churn"]) -> ChurnDemo: ...
def demo(folder: str | Path | None = None, *, example: str = "flights") -> Demo | ChurnDemo:
    """Run an example from training to report, in `truerate-demo` or `truerate-demo-churn`."""
    if example == "flights":
        return _flights(Path(folder or "truerate-demo").absolute())
    if example == "churn":
        return _churn(Path(folder or "truerate-demo-churn").absolute())
    raise SettingsError(f"There is no example {example!r}. Choose flights or churn.")


def _flights(folder: Path) -> Demo:
    """Train on New York's flights of January to March 2013, calibrate on April, run the rest."""
    from truerate.api import bundles, insight, nights, reporting, versions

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
        reporting.write_report(folder, path=folder / "report.html", end=LAST_NIGHT),
    )


def _churn(folder: Path) -> ChurnDemo:
    """Train on simulated subscribers' events, and replay the months around a rise in churn."""
    from pyarrow import parquet

    from truerate.api import bundles, reporting, versions
    from truerate.api.replay import first_with, replay
    from truerate.example import subscribers

    files = {f"sql/{path.name}": path for path in (PACKAGED / "churn").glob("*.sql")}
    with explained("write the simulated data"), TemporaryDirectory() as scratch:
        customers = Path(scratch) / "simulated_customers.parquet"
        parquet.write_table(subscribers.simulate(), customers)
        files |= {FILE_NAME: EXAMPLE / "churn.toml", f"data/{customers.name}": customers}
        _copy(files, folder)
    if not versions.models(folder):
        # One thread: on so few rows, more gain little, and on a busy machine they crawl.
        bundles.train(Settings.load(folder, threads=1), promote=True)
    weeks = replay(folder)
    warned, alerted = first_with("early", weeks), first_with("rate", weeks)
    return ChurnDemo(
        folder,
        subscribers.PRICE_RISE,
        first_warned=warned.as_of if warned else None,
        first_alerted=alerted.as_of if alerted else None,
        warning=warned.findings["early"] if warned else None,
        alert=alerted.findings["rate"] if alerted else None,
        report=reporting.write_report(folder, path=folder / "report.html", end=weeks[-1].as_of),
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
