"""Classes: their order, their names in tables, and which of them a label means."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import pyarrow as pa
from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from truerate.arrays import Codes
from truerate.columns.categories import Vocabulary
from truerate.columns.values import MISSING
from truerate.errors import DataError, ModelError, SettingsError, listing
from truerate.settings import Level

MAX_CLASSES = 500


class Classes(tuple[Level, ...]):
    """A model's classes in its own order, except that of two, the positive one is last.

    An *output* is a class that has a margin and a probability of its own. Many classes are all
    outputs. Of two, only the positive one is.

    >>> Classes(["stay", "churn"]).output_names, Classes([1, 2, 3]).columns("margin")
    (['churn'], ['margin_1', 'margin_2', 'margin_3'])
    """

    @classmethod
    def checked(cls, levels: Sequence[Level]) -> Self:
        classes = cls(levels)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ModelError(
                f"A classifier has 2 to {MAX_CLASSES} classes, and this has {len(classes):,} "
                f"({listing(classes, 4)}). Check that the label is a class and not an amount or an "
                "id."
            )
        if len({name.strip().lower() for name in classes.names}) < len(classes):
            raise ModelError(
                f"Some classes differ only in letter case or spaces: "
                f"{listing(map(repr, classes))}. Spell each one way."
            )
        return classes

    @property
    def is_binary(self) -> bool:
        return len(self) == 2

    @property
    def names(self) -> list[str]:
        """As the tables spell them."""
        return [str(level).lower() if isinstance(level, bool) else str(level) for level in self]

    @property
    def outputs(self) -> range:
        """Each output's position among the classes."""
        return range(1 if self.is_binary else 0, len(self))

    @property
    def output_names(self) -> list[str]:
        return self.names[self.outputs.start :]

    def columns(self, kind: str) -> list[str]:
        """Return the names in `scores` of the `probability` or the `margin` columns."""
        return [kind] if self.is_binary else [f"{kind}_{name}" for name in self.output_names]

    def find(self, label: object) -> int | None:
        """Return the position of the class that a label means. TRUE, '1' and 1.0 can all mean 1."""
        folded = Vocabulary([c.strip().lower() if isinstance(c, str) else c for c in self])
        readings = [label]
        if isinstance(label, str):
            text = label.strip().lower()
            readings = [text, {"true": True, "false": False}.get(text)]
            with suppress(ValueError):
                readings.append(float(text.replace(",", ".")))
        return next((int(code) for code in map(folded.code, readings) if code >= 0), None)

    def require(self, value: Level, *, setting: str) -> int:
        """Return the position of the class that a setting names."""
        if (code := self.find(value)) is None:
            raise SettingsError(
                f"{setting} is {value!r}. Set it to one of {listing(map(repr, self))}."
            )
        return code

    def label_codes(self, labels: Sequence[object], where: str) -> list[int | None]:
        """Return the class of each distinct label, or None where the label is missing."""
        codes = [self.find(label) for label in labels]
        strangers = [
            repr(label)
            for label, code in zip(labels, codes, strict=True)
            if code is None and label is not None and str(label).strip() not in MISSING
        ]
        if strangers:
            raise DataError(
                f"{where} has labels that are none of the model's classes: {listing(strangers)}. "
                f"The classes are {listing(map(repr, self))}. Map the labels to them in the query, "
                "or import the model again with --classes."
            )
        return codes

    def with_positive_last(self, positive: Level | None) -> Classes:
        """Put two classes in order by the `positive` setting, which 0 and 1 can do without."""
        if not self.is_binary:
            return self
        if positive is None and {Classes((0, 1)).find(level) for level in self} != {0, 1}:
            raise SettingsError(
                f"The classes are {self[0]!r} and {self[1]!r}. Set positive in truerate.toml to "
                "the one whose probability you want."
            )
        position = self.require(1 if positive is None else positive, setting="positive")
        return self if position == 1 else Classes(self[::-1])

    def as_array(self, codes: Codes) -> pa.Array:
        """Return assigned classes in the label's own type, NULL where the rule abstained."""
        uncertain = codes < 0
        mask, levels = uncertain if uncertain.any() else None, pa.array(self)
        if isinstance(self[0], str):
            return pa.DictionaryArray.from_arrays(pa.array(codes, mask=mask), levels, safe=False)
        # Arrow's own `take` would import all its compute functions, which a small night notices.
        return pa.array(levels.to_numpy(zero_copy_only=False).take(codes), mask=mask)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> Any:
        """In JSON they are a plain list."""
        return core_schema.no_info_after_validator_function(cls, handler(tuple[Level, ...]))


def parse_classes(names: Sequence[str]) -> tuple[Level, ...]:
    """Return classes that were typed as text, in their own type.

    >>> parse_classes(["1", "2"]), parse_classes(["false", "true"]), parse_classes(["007", "7"])
    ((1, 2), (False, True), ('007', '7'))
    """
    if all(name.lower() in ("true", "false") for name in names):
        return tuple(name.lower() == "true" for name in names)
    with suppress(ValueError):
        if all(str(int(name)) == name for name in names):
            return tuple(map(int, names))
    return tuple(names)
