"""What changes when one version takes another's place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, assert_never

from truerate.bundle.manifest import Manifest
from truerate.calibration.calibrators import Numbers, method_name
from truerate.calibration.decisions import Argmax, Costs, PerClass, Threshold, Weighted
from truerate.columns.classes import MAX_CLASSES
from truerate.columns.names import folded
from truerate.errors import listing

MOST_NAMES = 20
FEWEST_MOVED = 10  # rows, for a halving or a doubling to be worth a warning

Counts = Mapping[str | None, int]  # rows by the class that they are assigned; None is uncertain


@dataclass(frozen=True)
class Pair[Value]:
    before: Value
    after: Value


@dataclass(frozen=True)
class Differences:
    """Between two manifests. A pair is None where nothing changes."""

    is_same_model: bool
    features_added: list[str]
    features_dropped: list[str]
    classes: Pair[list[str]] | None
    calibrator: Pair[str] | None
    rule: Pair[str] | None

    @classmethod
    def between(cls, old: Manifest, new: Manifest) -> Self:
        classes = Pair(old.classes.names, new.classes.names)
        calibrator = Pair(method_name(old.calibrator), method_name(new.calibrator))
        rule = Pair(rule_in_words(old), rule_in_words(new))
        return cls(
            is_same_model=old.model.id == new.model.id,
            features_added=_only_in(new, old),
            features_dropped=_only_in(old, new),
            classes=classes if classes.before != classes.after else None,
            calibrator=calibrator if old.calibrator != new.calibrator else None,
            rule=rule if old.decision != new.decision else None,
        )

    def lines(self) -> list[str]:
        features = [
            f"{verb} {listing(names, MOST_NAMES)}"
            for verb, names in (("adds", self.features_added), ("drops", self.features_dropped))
            if names
        ]
        names = self.classes
        classes = (
            Pair(*(listing(x, MAX_CLASSES) for x in (names.before, names.after))) if names else None
        )
        return [
            f"Model: {'the same' if self.is_same_model else 'another'}",
            f"Features: {'; '.join(features) or 'the same'}",
            f"Classes: {_from_to(classes)}",
            f"Calibrator: {_from_to(self.calibrator)}",
            f"Rule: {_from_to(self.rule)}",
        ]


@dataclass(frozen=True)
class ClassShare:
    """The rows that each version assigns to a class, out of the same rows."""

    class_name: str | None  # None for uncertain
    n_before: int
    n_after: int
    share_before: float
    share_after: float

    @property
    def is_striking(self) -> bool:
        """Tell whether the class vanishes, appears, halves or doubles."""
        fewer, more = sorted((self.n_before, self.n_after))
        return fewer == 0 < more or more >= max(2 * fewer, fewer + FEWEST_MOVED)

    def in_words(self) -> str:
        name = "Uncertain" if self.class_name is None else f"Class {self.class_name}"
        return (
            f"{name} goes from {self.n_before:,} rows ({self.share_before:.2%}) "
            f"to {self.n_after:,} ({self.share_after:.2%})"
        )


def class_shares(before: Counts, after: Counts) -> list[ClassShare]:
    n_rows = sum(before.values())
    counts = ((name, before.get(name, 0), after.get(name, 0)) for name in {**before, **after})
    return [
        ClassShare(name, old, new, old / n_rows, new / n_rows)
        for name, old, new in counts
        if name is not None or old or new
    ]


@dataclass(frozen=True)
class Changes:
    """What a promotion changed, as far as that could be checked."""

    previous: str
    differences: Differences | None = None
    shares: list[ClassShare] = field(default_factory=list)
    rows: str | None = None  # those that the shares were counted on, in words
    unchecked: str | None = None  # what could not be compared, and why
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        lines = []
        if self.differences:
            lines += [f"Against {self.previous}:", *(f"- {x}" for x in self.differences.lines())]
        if self.shares:
            lines += [f"On {self.rows}:", *(f"- {each.in_words()}" for each in self.shares)]
        return [*lines, self.unchecked] if self.unchecked else lines


def rule_in_words(manifest: Manifest) -> str:
    def by_class(values: Numbers) -> str:
        pairs = zip(manifest.classes.names, values, strict=True)
        return listing((f"{name}: {value:.4g}" for name, value in pairs), MOST_NAMES)

    match rule := manifest.decision:
        case Argmax():
            return "argmax (above 0.5)" if manifest.classes.is_binary else "argmax"
        case Threshold():
            return f"threshold {rule.threshold:.6g}"
        case PerClass():
            return f"per_class thresholds ({by_class(rule.thresholds)})"
        case Weighted():
            return f"macro_f1 weights ({by_class(rule.weights)})"
        case Costs():
            return f"costs ({listing(map(list, rule.costs))})"
        case _:
            assert_never(rule)


def _only_in(one: Manifest, other: Manifest) -> list[str]:
    known = {folded(feature.name) for feature in other.features}
    return [feature.name for feature in one.features if folded(feature.name) not in known]


def _from_to(pair: Pair[str] | None) -> str:
    if pair is None:
        return "the same"
    if pair.before == pair.after:
        return f"{pair.after}, fitted again"
    return f"from {pair.before} to {pair.after}"
