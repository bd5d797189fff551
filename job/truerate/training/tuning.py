"""Choose a booster's parameters by the log loss that is left after calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from truerate.calibration.fitting import fit_calibrator
from truerate.calibration.links import Link, margins_of
from truerate.calibration.metrics import log_loss
from truerate.progress import track
from truerate.settings import Train
from truerate.training.boosters import Parameters, Trainer
from truerate.training.dataset import Dataset

SEARCH_RATE, LAST_RATE = 0.1, 0.04  # search quickly, then fit once slowly
MORE_ROUNDS = 1.1  # the last fit has more rows than the search had
DEFAULTS = {
    "learning_rate": SEARCH_RATE,
    "n_estimators": 1000,
    "early_stopping_rounds": 30,
    "min_child_weight": 1.0,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
    "reg_alpha": 0.1,
    "reg_lambda": 3.0,
}
SIZES = {"lightgbm": ("num_leaves", (4, 10, 28, 80)), "xgboost": ("max_depth", (2, 4, 6, 8))}


@dataclass(frozen=True)
class Candidate:
    loss: float
    rounds: int
    parameters: Parameters


@dataclass(frozen=True)
class Search:
    trainer: Trainer
    fit: Dataset
    stop: Dataset
    fixed: Parameters  # the user's own

    def attempt(
        self, chosen: Parameters, on_round: Callable[[int, float], None] = lambda *_: None
    ) -> Candidate:
        parameters = {**DEFAULTS, **chosen, **self.fixed}
        stopped = self.trainer.stop_early(parameters, self.fit, self.stop, on_round)
        margins = margins_of(stopped.probability)
        link: Link = "logistic" if len(margins) == 1 else "softmax"
        calibrated = fit_calibrator(margins, link, self.stop.y, "auto")(margins, link)
        return Candidate(log_loss(calibrated, self.stop.y), stopped.rounds, parameters)

    def by_size(self) -> Candidate:
        """Try larger and larger trees, while they help."""
        name, sizes = SIZES[self.trainer.library]
        best = None
        with track("Choosing the size of the trees", len(sizes)) as advance:
            for size in sizes[: 1 if name in self.fixed else None]:
                candidate = self.attempt({name: size})
                advance(1)
                if best and candidate.loss > best.loss * 1.002:
                    break
                best = min(best or candidate, candidate, key=lambda each: each.loss)
        assert best
        return best

    def by_optuna(self, start: Candidate, options: Train) -> Candidate:
        import optuna

        tried = [start]

        def objective(trial: optuna.Trial) -> float:
            def prune(rounds: int, loss: float) -> None:
                if rounds % 25 == 0:
                    trial.report(loss, rounds)
                    if trial.should_prune():
                        raise optuna.TrialPruned

            tried.append(self.attempt(self._suggest(trial), prune))
            return tried[-1].loss

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=options.seed),
            pruner=optuna.pruners.MedianPruner(n_warmup_steps=75),
        )
        with track("Tuning", options.trials) as advance:
            study.optimize(
                objective, options.trials, options.tune_seconds, callbacks=[lambda *_: advance(1)]
            )
        return min(tried, key=lambda each: each.loss)

    def _suggest(self, trial: Any) -> Parameters:
        size, sizes = SIZES[self.trainer.library]
        chosen = {
            size: trial.suggest_int(size, sizes[0], sizes[-1] * 3 // 2, log=True),
            "min_child_weight": trial.suggest_float("min_child_weight", 0.01, 30, log=True),
            "subsample": trial.suggest_float("subsample", 0.5, 1),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
            "reg_alpha": trial.suggest_float("reg_alpha", 0.001, 10, log=True),
            "reg_lambda": trial.suggest_float("reg_lambda", 0.01, 100, log=True),
        }
        if self.fit.n_classes == 2:
            chosen["scale_pos_weight"] = trial.suggest_float("scale_pos_weight", 1, 5)
        return chosen


def choose_parameters(search: Search, options: Train) -> dict[str, Any]:
    """Return the parameters of the last fit, with its number of rounds."""
    if search.fixed.get("early_stopping_rounds") == 0:  # the user wants exactly what they gave
        return {"n_estimators": 100, **search.fixed}
    best = search.by_size()
    if options.tune:
        best = search.by_optuna(best, options)
    rate = search.fixed.get("learning_rate", LAST_RATE)
    rounds = round(best.rounds * best.parameters["learning_rate"] / rate * MORE_ROUNDS)
    most = search.fixed.get("n_estimators", rounds)
    return {**best.parameters, "learning_rate": rate, "n_estimators": min(rounds, most)}
