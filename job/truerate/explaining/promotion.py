"""Explain a promotion: how two versions differ, and what each assigns to the same rows."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from truerate.arrays import Codes, Floats
from truerate.bundle.changes import Changes, Counts, Differences, class_shares
from truerate.bundle.manifest import Manifest
from truerate.bundle.store import Store
from truerate.explaining.scored_rows import sample_table
from truerate.project import Project, open_project
from truerate.settings import Settings
from truerate.warehouse.sql import quote

MOST_ROWS = 100_000  # so that a class of one row in 10,000 still shows


@dataclass(frozen=True)
class _Counted:
    before: Counts
    after: Counts
    rows: str


def changes_between(settings: Settings, previous: str, version: str) -> Changes:
    """Compare two versions. It never fails or retries, since nothing may hold up going back.

    A damaged model's library can raise anything, so every error is reported as a failure to check.
    """
    settings, changes = settings.model_copy(update={"retries": 0}), Changes(previous)
    try:
        store = Store(settings)
        old, new = store.require_manifest(previous), store.require_manifest(version)
        changes = replace(changes, differences=Differences.between(old, new))
        with open_project(settings) as project:
            day = project.output.last_date("scores")
            counted = (day and _on_stored_margins(project, old, new, day)) or _on_features(
                project, previous, version, day or settings.today()
            )
    except Exception as error:
        what = "The share of each class" if changes.differences else "What changes"
        cause = settings.secrets().redact(str(error))
        changes = replace(changes, unchecked=f"{what} could not be checked. {cause}")
    else:
        shares = class_shares(counted.before, counted.after)
        changes = replace(changes, shares=shares, rows=counted.rows)
    return replace(changes, warnings=_warnings(changes))


def _warnings(changes: Changes) -> list[str]:
    warnings, differences = [], changes.differences
    if differences and differences.classes:
        warnings.append("The classes change, and with them what the scores mean.")
    if differences and (rule := differences.rule) and changes.unchecked:
        warnings.append(f"The rule changes from {rule.before} to {rule.after}, to unknown effect.")
    return warnings + [f"{each.in_words()}." for each in changes.shares if each.is_striking]


def _on_stored_margins(
    project: Project, old: Manifest, new: Manifest, day: date
) -> _Counted | None:
    """Return None unless both versions give the margins that are stored for this date."""
    output, session = project.output, project.session
    row = output.first_row("scores", day)
    if not row or not (scorer := project.store.manifest(row["model_version"])):
        return None
    if any(
        (each.model.id, each.features, each.classes)
        != (scorer.model.id, scorer.features, scorer.classes)
        for each in (old, new)
    ):
        return None
    names = new.classes.columns("margin")
    n_rows = min(MOST_ROWS, 50 * MOST_ROWS // len(names))  # fewer, with very many classes

    def read() -> Floats:
        table = session.table(
            f"select {quote(*names)} from ({output.read('scores', day, day, needed=names)})"
            f" using sample reservoir({n_rows} rows) repeatable (0)"
        )
        return np.stack([column.to_numpy() for column in table.columns])

    margins = session.retrying(read, "read scores")
    before, after = (
        _counts(each, each.decision(each.calibrator(margins, each.model.link)))
        for each in (old, new)
    )
    return _Counted(before, after, f"{margins.shape[1]:,} rows that were scored on {day}")


def _on_features(project: Project, previous: str, version: str, day: date) -> _Counted:
    old, new = project.store.load(previous), project.store.load(version)
    n_rows = min(old.chunk_rows(MOST_ROWS), new.chunk_rows(MOST_ROWS))
    table = sample_table(project.session, None, day, n_rows)
    before, after = (_counts(each.manifest, each.predict(table).assigned) for each in (old, new))
    return _Counted(before, after, f"{table.num_rows:,} rows of the features for {day}")


def _counts(manifest: Manifest, assigned: Codes) -> Counts:
    uncertain, *counts = np.bincount(assigned + 1, minlength=len(manifest.classes) + 1).tolist()
    return dict(zip([*manifest.classes.names, None], [*counts, uncertain], strict=True))
