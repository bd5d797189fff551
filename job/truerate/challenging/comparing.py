"""Compare a version with the published scores, and say what came of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np

from truerate.challenging import dates
from truerate.challenging.dates import Challenger, Choice
from truerate.challenging.figures import Agreement, Performance, agreement, performance
from truerate.challenging.pairing import Paired, pair_date
from truerate.challenging.verdict import (
    FEWEST_DATES,
    FEWEST_ROWS,
    Difference,
    Verdict,
    paired_difference,
)
from truerate.columns.keys import key_columns
from truerate.errors import DataError, ModelError, NoRows, listing
from truerate.progress import track
from truerate.project import Project
from truerate.schedule import require_in_order


@dataclass(frozen=True)
class ClassShare:
    class_name: str | None  # None for the rows that a rule left uncertain
    published: float
    challenger: float


@dataclass(frozen=True)
class LogLoss:
    """Over all classes. The interval is of `difference`: the challenger's minus the published."""

    published: float
    challenger: float
    difference: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class VersionComparison:
    version: str
    published_versions: list[str]
    verdict: Verdict
    reason: str  # one sentence
    first_date: date
    last_date: date
    n_dates: int
    n_rows: int
    n_labelled_dates: int  # these two are what the verdict and `performance` rest on
    n_labelled: int
    dates_left_out: dict[str, int]  # by reason
    dates_not_judged: dict[str, int]  # likewise: compared, but without their labels
    n_only_published: int  # rows of the compared dates, left out since one side lacks their id
    n_only_challenger: int
    changed_share: float  # of rows whose assigned class differs
    class_shares: list[ClassShare]
    agreement: list[Agreement]
    log_loss: LogLoss | None
    performance: list[Performance]


def compare_with_published(
    project: Project,
    version: str,
    as_of: date,
    *,
    start: date | None = None,
    end: date | None = None,
    most_dates: int | None = None,
) -> VersionComparison:
    """Without `start`, take the latest dates: up to `most_dates` mature ones, and a few others.

    It raises an `InputError` if there is nothing to compare.
    """
    session, horizon = project.session, project.settings.horizon_days or 0
    require_in_order(start, end)
    version = project.store.resolve(version)
    if not (manifest := project.store.manifest(version)):
        raise ModelError(f"There is no version {version}. `truerate models` lists them.")
    most_dates = most_dates or max(dates.MOST_DATES, 2 * horizon)
    choice = Choice(project, Challenger(version, manifest), as_of, start, end, most_dates)
    classes, segments = manifest.classes, list(key_columns(project.settings)[1])

    with session.scope(f"compare {version}"):
        pairs, not_judged = _pair_dates(choice, segments)
        labelled = [each for each in pairs if each.losses]
        agreed = agreement(session, pairs, classes)
        measured = performance(session, labelled, classes, segments) if labelled else []

    sums = {each.published.day.toordinal(): each.losses for each in pairs if each.losses}
    n_labelled = int(sum(each.n_rows.sum() for each in sums.values()))
    found, log_loss = paired_difference(sums, horizon) if sums else None, None
    if found:
        theirs = sum(each.log_loss for each in labelled) / n_labelled
        log_loss = LogLoss(theirs, theirs + found.mean, found.mean, found.low, found.high)
    assigned = np.sum([each.assigned for each in pairs], axis=0)
    n_rows = int(assigned.sum())
    shares = (assigned.sum(axis=1) / n_rows).tolist(), (assigned.sum(axis=0) / n_rows).tolist()
    by_class = (ClassShare(*each) for each in zip([*classes.names, None], *shares, strict=True))
    return VersionComparison(
        version=version,
        published_versions=list(dict.fromkeys(p.published.details.model_version for p in pairs)),
        verdict=found.verdict if found else "unclear",
        reason=_reason(version, found, len(labelled), choice.left_out + not_judged),
        first_date=pairs[0].published.day,
        last_date=pairs[-1].published.day,
        n_dates=len(pairs),
        n_rows=n_rows,
        n_labelled_dates=len(labelled),
        n_labelled=n_labelled,
        dates_left_out=dict(choice.left_out),
        dates_not_judged=dict(not_judged),
        n_only_published=sum(each.n_only_published for each in pairs),
        n_only_challenger=sum(each.n_only_challenger for each in pairs),
        changed_share=float(1 - assigned.trace() / n_rows),
        class_shares=[
            s for s in by_class if s.class_name is not None or s.published or s.challenger
        ],
        agreement=agreed,
        log_loss=log_loss,
        performance=measured,
    )


def counted_dates(by_reason: Mapping[str, int]) -> str:
    """Return the counts in words.

    >>> counted_dates({"not mature yet": 2, "with too few labels": 1})
    '2 dates not mature yet, 1 date with too few labels'
    """
    return ", ".join(f"{n:,} date{'s' * (n != 1)} {why}" for why, n in by_reason.items())


def _pair_dates(choice: Choice, segments: list[str]) -> tuple[list[Paired], Counter[str]]:
    """Return the dates in order, and why some of them have no labels."""
    project, session = choice.project, choice.project.session
    pairs, not_judged, unscored = [], Counter[str](), []
    with track("Comparing") as advance:
        for published, unjudged in choice.candidates():
            pair = partial(pair_date, project, choice.challenger, published, segments)
            attempt = partial(
                pair, session.new_file(), labels_as_of=None if unjudged else choice.as_of
            )
            if not (paired := session.retrying(attempt, f"compare {published.day}")):
                choice.left_out[dates.NO_SHADOW] += 1
                unscored.append(published.day)
            elif not paired.n_rows:
                choice.left_out[dates.NO_SHARED_IDS] += 1
            else:
                choice.take(published, unjudged)
                pairs.append(paired)
                if not paired.losses:
                    not_judged[unjudged or dates.UNLABELLED] += 1
            advance(1)
    if not pairs:
        raise _nothing_to_compare(choice, unscored)
    return pairs[::-1], not_judged


def _nothing_to_compare(choice: Choice, unscored: list[date]) -> DataError | ModelError:
    version, left_out = choice.challenger.version, choice.left_out
    if unscored:
        shown = unscored if choice.start else unscored[: choice.most_dates]
        return NoRows(
            f"{version} has no shadow scores for the published dates. Make them with: "
            f"truerate score --shadow {version} --from {shown[-1]} --to {shown[0]}"
        )
    if left_out[dates.OTHER_CLASSES]:
        return ModelError(
            f"{version} has the classes {listing(choice.challenger.manifest.classes.names)}, and "
            "the published scores have other classes, or another positive one. Their probabilities "
            "cannot be compared. Judge each version by itself with `truerate evaluate`."
        )
    if not left_out:
        return NoRows(
            "No scores were published in that period. Choose another, or run `truerate score`."
        )
    return NoRows(
        f"There is nothing to compare {version} with: {counted_dates(left_out)}. Name another "
        "version, or other dates with --from and --to."
    )


def _reason(version: str, found: Difference | None, n_dates: int, unused: Counter[str]) -> str:
    if not found:
        return f"No date has labels to judge {version} by: {counted_dates(unused)}."
    if found.low is None:
        return (
            f"A verdict needs {FEWEST_DATES} labelled dates and {FEWEST_ROWS} labelled rows with "
            f"different ids, and {version} has too few so far."
        )
    meaning = {
        "better": "is lower than that of the published scores",
        "worse": "is higher than that of the published scores",
        "unclear": "cannot be told from that of the published scores",
    }
    return (
        f"Over {n_dates} labelled dates, the log loss of {version} {meaning[found.verdict]}: the "
        f"difference is {found.mean:+.3g} (from {found.low:+.3g} to {found.high:+.3g})."
    )
