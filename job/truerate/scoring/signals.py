"""Warnings that need no labels: what is new tonight, against the last few scored dates.

Each one is posted to somebody, so it must be rare on healthy data. A weekday, or the weather,
differs from the reference every night, and that is no news. The constants are judgements.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from math import exp, sqrt
from statistics import median

from truerate.bundle.bundle import Bundle
from truerate.bundle.details import Details, Drift, Profile
from truerate.calibration.metrics import is_large
from truerate.errors import listing
from truerate.scoring.tally import ENOUGH_ROWS, margin_names, missing_before
from truerate.warehouse.output.output import Output

Recent = Mapping[date, Details]  # in order

MOST_DATES, ENOUGH_DATES = 7, 5  # a week, with or without its weekend
FURTHEST_DAYS = 896  # seven quarters lie within it
FEWEST_USUAL_DATES = 3  # to know a usual number of rows
NULL_JUMP, UNSEEN_JUMP = 0.2, 0.05  # in the share of rows
# A class's odds must be this many times beyond every recent date's; more, if those are few.
ODDS_JUMP, ODDS_JUMP_AT_FIRST = 2, 3
SIZE_JUMP = 5  # times, in a feature's typical size
EFFECT_JUMP = {"log-odds": 0.25, "probability": 0.03}


def read_recent(output: Output, day: date) -> Recent:
    """Return the last scored dates before `day`, however far apart they are.

    It reads a week, and looks twice as far back for as long as it has too few dates.
    """
    attempts: dict[date, dict[str, str]] = defaultdict(dict)
    near, far = 1, 7
    while len(attempts) < ENOUGH_DATES and far <= FURTHEST_DAYS:
        for row in output.rows("run_details", day - timedelta(far), day - timedelta(near)):
            attempts[row["score_date"]][row["run_id"]] = row["details"]
        near, far = far + 1, 2 * far
    recent = {}
    for earlier in sorted(attempts)[-MOST_DATES:]:
        runs = attempts[earlier]
        standing = output.stamp(earlier) if len(runs) > 1 else None
        text = runs.get(standing.run_id) if standing else None
        recent[earlier] = Details.from_json(text or runs[max(runs)])
    return recent


def signals(bundle: Bundle, tonight: Details, recent: Recent) -> Iterator[str]:
    if tonight.n_rows >= ENOUGH_ROWS:
        effects = tonight.profile.effects if tonight.profile else {}
        sizes = {name: max(map(abs, each.values())) for name, each in effects.items()}
        rows = sorted(tonight.drift, key=lambda row: (-sizes.get(row.feature, 0), -(row.psi or 0)))
        before: dict[str, list[Drift]] = defaultdict(list)
        for details in recent.values():
            for row in details.drift:
                before[row.feature].append(row)
        yield from _moved_distributions(bundle, rows, before, tonight.n_rows)
        yield from _missing_values(bundle, rows, before)
    yield from _moved_classes(bundle, tonight, recent)
    yield from unusual_row_count(tonight.n_rows, [each.n_rows for each in recent.values()])
    yield from _stale_feed(tonight, recent)


def _moved_distributions(
    bundle: Bundle, rows: Sequence[Drift], before: Mapping[str, list[Drift]], n_rows: int
) -> Iterator[str]:
    """A PSI must be large beyond twice the highest of any recent date, or any of the reference."""
    if not (reference := bundle.manifest.reference):
        return
    known = reference.features | dict(zip(margin_names(bundle), reference.margins, strict=True))
    moved = []
    for row in rows:
        usual = [known[row.feature].highest_psi, *(each.psi or 0 for each in before[row.feature])]
        if row.psi and is_large(row.psi - 2 * max(usual), n_rows):
            moved.append(f"{row.feature} {row.psi:.2f}")
    if moved:
        yield f"Some distributions moved from the reference (PSI): {listing(moved, 5)}."


def _missing_values(
    bundle: Bundle, rows: Sequence[Drift], before: Mapping[str, list[Drift]]
) -> Iterator[str]:
    reference = bundle.manifest.reference
    for row in rows:
        earlier = before[row.feature]
        if row.unseen_share > max((each.unseen_share for each in earlier), default=0) + UNSEEN_JUMP:
            yield f"{row.feature} has unseen categories in {row.unseen_share:.0%} of the rows."
        nulls, usual = [each.null_share for each in earlier], missing_before(bundle, row.feature)
        if known := reference and reference.features.get(row.feature):
            nulls.append(known.highest_missing)
        elif nulls:
            usual = median(nulls)
        if usual is not None and row.null_share > max([usual, *nulls]) + NULL_JUMP:
            yield (
                f"{row.feature} is NULL in {row.null_share:.0%} of the rows, up from {usual:.0%}."
            )


def _moved_classes(bundle: Bundle, tonight: Details, recent: Recent) -> Iterator[str]:
    """Compare with the dates whose classes were assigned by the same model, fit and rule."""
    if not (now := tonight.profile):
        return
    alike = [
        each for each in recent.values() if each.profile and each.profile.assigner == now.assigner
    ]
    profiles = [each.profile for each in alike if each.profile]
    if not profiles:
        return
    classes, reference = bundle.classes, bundle.manifest.reference
    swings = reference.class_swings if reference else ()
    moved = {}
    for k in (*classes.outputs, len(classes)):
        earlier = [(each.assigned[k], sum(each.assigned)) for each in profiles]
        if sign := share_jump(
            (now.assigned[k], tonight.n_rows), earlier, swings[k] if swings else 0
        ):
            moved[k] = sign
    if not moved:
        return
    last, n_last = profiles[-1].assigned, alike[-1].n_rows
    ranked = sorted(moved, key=lambda k: -abs(now.assigned[k] / tonight.n_rows - last[k] / n_last))
    names = [*(f"assigned class {name}" for name in classes.names), "left uncertain"]
    sentences = [
        f"The rows {names[k]} went from {last[k]:,} of {n_last:,} to {now.assigned[k]:,} of "
        f"{tonight.n_rows:,}."
        for k in ranked[:3]
    ]
    if cause := _resized(now, profiles) or _pushed(bundle, now, profiles[-1], ranked[0], moved):
        sentences.append(cause)
    elif alike[-1].model_version != tonight.model_version:
        sentences.append(f"The version changed from {alike[-1].model_version}.")
    yield " ".join(sentences)


def share_jump(tonight: tuple[int, int], earlier: Sequence[tuple[int, int]], swing: float) -> int:
    """Return 1 or -1 if a share is far above or below all earlier ones, and else 0.

    Each pair is a count and its rows. Tonight's interval of odds must clear every earlier one by
    `ODDS_JUMP` times. It must also be further from their median than `swing`, the most that one of
    the reference's dates strayed, in log-odds.

    >>> share_jump((1315, 5000), [(38, 5000)], 0), share_jump((9, 5000), [(1, 5000)], 0)
    (1, 0)
    """
    jump = ODDS_JUMP if len(earlier) >= ENOUGH_DATES else ODDS_JUMP_AT_FIRST
    low, high = _odds_interval(*tonight)
    lows, highs = zip(*(_odds_interval(*each) for each in earlier), strict=True)
    if low > max(jump * max(highs), exp(swing) * median(highs)):
        return 1
    return -1 if high < min(min(lows) / jump, median(lows) / exp(swing)) else 0


def _odds_interval(count: int, n_rows: int) -> tuple[float, float]:
    """Return the Wilson interval at two standard errors, as odds. It assumes independent rows.

    With z = 2 the shares are (count + 2 ± 2 sqrt(count (n - count) / n + 1)) / (n + 4).
    """
    half = 2 * sqrt(count * (n_rows - count) / n_rows + 1)
    low, high = count + 2 - half, count + 2 + half
    return low / (n_rows + 4 - low), high / max(n_rows + 4 - high, 1e-9)


def _resized(now: Profile, earlier: Sequence[Profile]) -> str | None:
    """Name the feature whose size is furthest beyond its earlier ones, as with a new unit."""
    jumps = {}
    for name, size in now.sizes.items():
        if sizes := [each.sizes[name] for each in earlier if name in each.sizes]:
            jumps[name] = max(size / max(sizes), min(sizes) / size), sizes[-1]
    if not jumps or jumps[name := max(jumps, key=jumps.__getitem__)][0] < SIZE_JUMP:
        return None
    return f"The typical size of {name} went from {jumps[name][1]:,.5g} to {now.sizes[name]:,.5g}."


def _pushed(
    bundle: Bundle, now: Profile, last: Profile, k: int, signs: Mapping[int, int]
) -> str | None:
    """Name the feature whose effect changed most in the direction that class `k` went."""
    reference = bundle.manifest.reference
    if not (reference and reference.effects) or k == len(bundle.classes):
        return None
    class_name = bundle.classes.names[k]
    pushes = {
        name: signs[k] * (each[class_name] - last.effects[name][class_name])
        for name, each in now.effects.items()
        if class_name in each and class_name in last.effects.get(name, ())
    }
    name = max(pushes, key=lambda name: pushes[name], default=None)
    if name is None or pushes[name] < EFFECT_JUMP[reference.effects.unit]:
        return None
    return f"The feature that did most to move the score is {name}."


def unusual_row_count(n_rows: int, usual: Sequence[int]) -> Iterator[str]:
    """Warn of under half, or over twice, the rows of every recent date."""
    if len(usual) >= FEWEST_USUAL_DATES and not min(usual) / 2 <= n_rows <= max(usual) * 2:
        yield f"There are {n_rows:,} rows, and a usual date has {median(usual):,.0f}."


def _stale_feed(tonight: Details, recent: Recent) -> Iterator[str]:
    last = max(recent, default=None)
    now, then = tonight.profile, recent[last].profile if last else None
    if now and then and now.fingerprint == then.fingerprint:
        yield (
            f"The rows and their values are the same as on {last}. Check that the features' "
            "source is still updated."
        )
