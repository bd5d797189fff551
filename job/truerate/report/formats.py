"""Numbers and values, as people read them."""

from datetime import date


class Figure(str):
    """A number that has been written out. A table aligns it as a number."""


class Remark(str):
    """Our word in place of a user's value. A page sets it apart from text that says the same."""


def percent(share: float | None) -> Figure | None:
    """
    >>> percent(0.115), percent(0.0064), percent(0)
    ('11.5%', '0.64%', '0.0%')
    """
    return None if share is None else Figure(f"{share:.{_decimals(share)}%}")


def points(difference: float | None, *, at: float = 1) -> Figure | None:
    """Write a difference of shares in percentage points, as finely as the share it is `at`.

    >>> points(0.039), points(-0.0012, at=0.006)
    ('+3.9 points', '-0.12 points')
    """
    if difference is None:
        return None
    return Figure(f"{100 * difference:+z.{_decimals(at)}f} points")


def _decimals(share: float) -> int:
    return 2 if 0 < share < 0.01 else 1


def count(n: float | None) -> Figure | None:
    return None if n is None else Figure(f"{n:,.0f}")


def decimal(number: float | None, places: int = 3) -> Figure | None:
    return None if number is None else Figure(f"{number:z.{places}f}")


def amount(number: float | None) -> Figure | None:
    """Write a number of any size.

    >>> amount(1234567.8), amount(0.012345)
    ('1,234,568', '0.01235')
    """
    if number is None:
        return None
    return count(number) if 1000 <= abs(number) < 1e12 else Figure(f"{number:.4g}")


def segment_value(value: str | None) -> str:
    if value is None:
        return Remark("NULL")
    return value if value.strip() else Remark("(blank)" if value else "(empty)")


def period(first: date, last: date) -> str:
    return str(first) if first == last else f"{first} to {last}"
