"""What a page calls the classes."""

import re
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    """Of two classes, the positive one is often just `true` or `1`, which tells a reader nothing.

    >>> names = Names(["true"], "late flights")
    >>> names.heading("true"), names.reworded("The model overestimates class true: it predicted")
    ('Late flights', 'The model overestimates late flights: it predicted')
    >>> Names(["1"], None).heading("1"), Names(["1", "2", "3"], "tier").heading("2")
    ('The outcome', 'Tier 2')
    """

    classes: Collection[str]  # those with a probability of their own
    label_name: str | None

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 1

    def of(self, class_name: str) -> str:
        if not self.is_binary:
            return f"{self.label_name or 'class'} {class_name}"
        return self.label_name or ("the outcome" if class_name in ("true", "1") else class_name)

    def heading(self, class_name: str) -> str:
        name = self.of(class_name)
        return name if name == class_name else name[:1].upper() + name[1:]

    def reworded(self, message: str) -> str:
        """Put the label's name in a sentence of the verdict or of an alert."""
        if not self.label_name or not self.classes:
            return message
        mention = rf"\bclass ({'|'.join(map(re.escape, self.classes))})(?!\w)"
        return re.sub(mention, lambda found: self.of(found[1]), message)
