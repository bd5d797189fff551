"""The `status` column of `monitoring`."""

from enum import StrEnum


class Direction(StrEnum):
    """What an open episode says of the model."""

    OVERESTIMATES = "overestimates"
    UNDERESTIMATES = "underestimates"


class Status(StrEnum):
    PENDING = "pending"
    UNLABELLED = "unlabelled"
    IN_SAMPLE = "in_sample"
    OK = "ok"
    OVERESTIMATES = Direction.OVERESTIMATES
    UNDERESTIMATES = Direction.UNDERESTIMATES


# Rows with these statuses are evidence, for alerts and for recalibration.
JUDGED = (Status.OK, Status.OVERESTIMATES, Status.UNDERESTIMATES)


def decide_status(
    *, is_mature: bool, is_labelled: bool, is_in_sample: bool, episode: Direction | None
) -> Status:
    """Return a row's status. `episode` is its series' open rate episode on that date."""
    if not is_mature:
        return Status.PENDING
    if not is_labelled:
        return Status.UNLABELLED
    if is_in_sample:
        return Status.IN_SAMPLE
    return Status(episode) if episode else Status.OK
