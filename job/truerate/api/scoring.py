"""`score`. It loads no monitoring, and so starts sooner."""

from truerate.api.context import Config, Day, settings_of
from truerate.api.nightly import has_listeners, nightly, period_of
from truerate.scoring.dates import Scored, score_period


def score(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    model: str | None = None,
    replace: bool = False,
) -> Scored:
    """Score and publish. A scored date keeps its version unless `model` is given.

    `replace` scores a range's dates again, and lets a re-run lose scores that its date has.
    """
    settings = settings_of(config)
    period = period_of(settings, date, start, end, as_of)
    with nightly(settings, "score", period, model) as command:
        scored = score_period(command.project, period, model=model, replace=replace)
        command.succeed()
        if has_listeners(settings):
            command.verdict(n_rows_scored=scored.n_rows)
    return scored
