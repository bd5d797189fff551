"""`score`. It loads no monitoring, and so starts sooner."""

from truerate.api.context import Config, Day, settings_of
from truerate.api.nightly import has_listeners, nightly, period_of
from truerate.errors import SettingsError
from truerate.project import open_to_score
from truerate.scoring.backtests import score_shadow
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
    shadow: str | None = None,
) -> Scored:
    """Score and publish. A scored date keeps its version unless `model` is given.

    `replace` scores a range's dates again, and lets a re-run lose scores that its date has.
    `shadow` names a version to score into `shadow_scores`, and nothing is published or announced.
    """
    settings = settings_of(config)
    period = period_of(settings, date, start, end, as_of)
    if shadow is not None:
        if model:
            raise SettingsError(
                "Give --shadow to try a version or --model to publish it, not both."
            )
        with open_to_score(settings.model_copy(update={"reasons": 0}), shadow) as project:
            return score_shadow(project, period, shadow, replace=replace)
    with nightly(settings, "score", period, model) as command:
        scored = score_period(command.project, period, model=model, replace=replace)
        command.succeed()
        if has_listeners(settings):
            command.verdict(n_rows_scored=scored.n_rows)
    return scored
