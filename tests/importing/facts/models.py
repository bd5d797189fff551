"""Small fitted models, and the rows to ask them about."""

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse
import xgboost
from sklearn.linear_model import LogisticRegression

import truerate
from tests.projects import customers

NUMBERS = ["age", "spend"]
FIT, HELD_OUT, ROWS = (customers(900, seed) for seed in range(3))


def lgbm(**options):
    return lightgbm.LGBMClassifier(**{"n_estimators": 15, "n_jobs": 1, "verbosity": -1} | options)


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 10, "max_depth": 3, "n_jobs": 1} | options)


def fitted(model, rows=FIT):
    return model.fit(rows[NUMBERS], rows.label)


def scores(project, rows=ROWS):
    return truerate.load(project.settings).score(rows)


def own_probability(model, rows=ROWS):
    return model.predict_proba(rows[NUMBERS])[:, 1]


def margins(model, rows):
    return model.predict(rows[NUMBERS], raw_score=True)


def platt_on_margins():
    model = fitted(lgbm())
    platt = LogisticRegression().fit(margins(model, HELD_OUT)[:, None], HELD_OUT.label)
    expected = platt.predict_proba(margins(model, ROWS)[:, None])[:, 1]
    return {"model": model, "calibrator": platt}, expected


def with_ordered_category(months, n_zones):
    rng = np.random.default_rng(0)
    rows = FIT.assign(
        months=pd.Categorical(rng.choice(months[:6], len(FIT)), months, ordered=True),
        zone=rng.integers(0, n_zones, len(FIT)),
        shop=rng.integers(0, 2, len(FIT)),
    )
    return rows.assign(label=rows.label | (rows.months == months[2]) | (rows.zone == 1))


def trained_on_sparse(model):
    """Return a model, rows with many zeros, and its answers for them as a sparse matrix."""
    rows = FIT.assign(spend=(FIT.spend.fillna(50) - 50).where(FIT.label + FIT.id % 3 < 2, 0))
    matrix = scipy.sparse.csr_matrix(rows[NUMBERS].to_numpy())
    return model.fit(matrix, rows.label), rows, model.predict_proba(matrix)[:, 1]


def continued():
    """Return a booster that stopped early and was trained further, and the rounds it stopped at."""
    fit, watched = (xgboost.DMatrix(each[NUMBERS], each.label) for each in (FIT, HELD_OUT))
    options = {"objective": "binary:logistic", "eta": 0.6, "nthread": 1}
    first = xgboost.train(
        options, fit, 50, evals=[(watched, "")], early_stopping_rounds=3, verbose_eval=False
    )
    return xgboost.train(options, fit, 10, xgb_model=first), first.best_iteration + 1
