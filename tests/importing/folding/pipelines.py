"""Seeded, random scikit-learn pipelines, with rows to fit them on and hostile rows to ask them."""

import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble, feature_selection, preprocessing, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

NUMBERS = ["age", "spend", "balance", "visits"]
CATEGORIES = ["plan", "city", "branch", "is_new"]

CLASSIFIERS = {
    "lightgbm": lambda: lightgbm.LGBMClassifier(
        n_estimators=12, num_leaves=12, min_child_samples=3, verbosity=-1, n_jobs=1
    ),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1),
    "hist": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=12, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(6, random_state=0),
    "extra": lambda: ensemble.ExtraTreesClassifier(4, min_samples_leaf=2, random_state=0),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=7, random_state=0),
    "logistic": lambda: LogisticRegression(max_iter=30),
}
BOOSTERS = ("lightgbm", "xgboost", "hist", "boosting")
TAKE_NAN = ("lightgbm", "xgboost", "hist")


def rows(n=400, seed=0, n_classes=2, dtype=np.float64):
    rng = np.random.default_rng(seed)

    def with_gaps(values, gap=np.nan):
        return np.where(rng.random(n) < 0.1, gap, values)

    def text(levels, shares=None):
        return pd.Series(with_gaps(rng.choice(np.array(levels, object), n, p=shares)), dtype=object)

    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n).astype(dtype),  # positive, and never missing
            "spend": with_gaps(rng.lognormal(3, 1, n).round(2)).astype(dtype),
            "balance": with_gaps(rng.normal(0, 50, n) * (rng.random(n) < 0.7)).astype(dtype),
            "visits": with_gaps(rng.poisson(3, n), -1).astype(dtype),  # -1 stands for missing
            "plan": text(["10", "20", "30"]),
            "city": text(list("abcdefgh"), [0.3, 0.25, 0.2, 0.1, 0.1, 0.02, 0.02, 0.01]),
            "branch": rng.choice([3, 7, 11, 40], n),
            "is_new": rng.random(n) < 0.3,
        }
    )
    risk = frame.age / 30 + np.log(frame.spend.fillna(80)) / 2 + frame.balance.fillna(-40) / 50
    risk += 2.0 * (frame.visits < 0) + (frame.plan == "20") - frame.city.isin(["a", "f"])
    risk += rng.logistic(size=n) + frame.city.isna() - (frame.branch == 7) + frame.is_new
    return frame, np.digitize(risk, np.quantile(risk, np.arange(1, n_classes) / n_classes))


@dataclass
class Maker:
    rng: np.random.Generator
    may_leave_nan: bool
    may_be_sparse: bool

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick(True, False)

    def rescaler(self):
        return self.pick(
            preprocessing.StandardScaler(with_mean=self.flip(), with_std=self.flip()),
            preprocessing.MinMaxScaler((-1, 2), clip=self.flip()),
            preprocessing.MaxAbsScaler(clip=self.flip()),
            preprocessing.RobustScaler(with_centering=self.flip()),
            preprocessing.PowerTransformer(standardize=self.flip()),
            preprocessing.QuantileTransformer(
                n_quantiles=50, output_distribution=self.pick("uniform", "normal")
            ),
            "passthrough",
        )

    def bins(self):
        encode = self.pick("ordinal", "onehot-dense", "onehot")
        bins = preprocessing.KBinsDiscretizer(4, encode=encode, strategy="uniform")
        if encode == "ordinal" and self.flip():
            return make_pipeline(bins, self.encoder())
        return self.pick(bins, bins, preprocessing.Binarizer(threshold=3))

    def number_steps(self):
        imputer = SimpleImputer(
            strategy=self.pick("mean", "median", "most_frequent", "constant"),
            add_indicator=self.flip(),
        )
        if self.may_leave_nan and self.flip():
            return self.pick(self.rescaler(), make_union(self.rescaler(), MissingIndicator()))
        last = self.pick("passthrough", "passthrough", self.rescaler(), self.bins())
        return make_pipeline(imputer, self.rescaler(), last)

    def encoder(self):
        rare = self.pick({}, {}, {"min_frequency": 20}, {"max_categories": 3})
        no_code = self.pick(np.nan, -1) if self.may_leave_nan else -1
        return self.pick(
            preprocessing.OneHotEncoder(
                handle_unknown=self.pick("ignore", "infrequent_if_exist", "warn"),
                drop=self.pick(None, "first", "if_binary"),
                sparse_output=self.flip(),
                dtype=self.pick(np.float64, np.float32, np.int8),
                **rare,
            ),
            preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value",
                unknown_value=no_code,
                encoded_missing_value=self.pick(no_code, -2),
                **rare,
            ),
            preprocessing.TargetEncoder(smooth=self.pick("auto", 5.0)),
        )

    def text_steps(self):
        imputer = SimpleImputer(
            strategy=self.pick("most_frequent", "constant"), add_indicator=False
        )
        return make_pipeline(self.pick(imputer, "passthrough"), self.encoder())

    def steps(self):
        sentinel = make_pipeline(
            SimpleImputer(missing_values=-1, add_indicator=self.flip()), self.rescaler()
        )
        nested = ColumnTransformer(
            [("spend", self.number_steps(), [0])], remainder=self.number_steps()
        )
        box_cox = preprocessing.PowerTransformer("box-cox")
        branches = [
            ("age", self.pick(box_cox, self.rescaler(), self.bins()), ["age"]),
            ("numbers", self.pick(self.number_steps(), nested), ["spend", "balance"]),
            ("visits", self.pick(sentinel, self.encoder(), "drop"), ["visits"]),
            ("text", self.text_steps(), ["plan", "city"]),
            ("codes", self.encoder(), ["branch", "is_new"]),
            ("again", self.pick("drop", self.rescaler()), ["branch"]),
        ]
        weights = self.pick(None, None, {"age": -2.0})
        threshold = self.pick(0, 1) if self.may_be_sparse else 0
        table = ColumnTransformer(branches, sparse_threshold=threshold, transformer_weights=weights)
        after = self.pick(
            "passthrough",
            feature_selection.VarianceThreshold(0.1),
            preprocessing.StandardScaler(with_mean=False),
            "passthrough"
            if self.may_leave_nan
            else feature_selection.SelectPercentile(percentile=70),
        )
        return table, after


def random_pipeline(kind, seed, n_classes=2, dtype=np.float64):
    rng = np.random.default_rng([seed, list(CLASSIFIERS).index(kind)])
    maker = Maker(rng, may_leave_nan=kind in TAKE_NAN and seed % 2, may_be_sparse=kind != "hist")
    model = make_pipeline(*maker.steps(), CLASSIFIERS[kind]())
    return quietly(model.fit, *rows(seed=seed, n_classes=n_classes, dtype=dtype))


def quietly(call, *arguments, **options):
    """scikit-learn warns of unknown categories, of constant columns and of slow convergence."""
    with warnings.catch_warnings(action="ignore"):
        return call(*arguments, **options)


def hostile_rows(cuts, seed, dtype=np.float64, n=1500):
    """Training values, unseen ones, and values on each column's `cuts` and one step either side."""
    rng = np.random.default_rng(seed)
    frame = rows(seed=seed, dtype=dtype)[0].sample(n, replace=True, random_state=0)
    frame = frame.reset_index(drop=True)
    for name in NUMBERS:
        on = np.array([cut for cut in cuts.get(name, ()) if abs(cut) < 1e30] or [1], dtype)
        near = np.concatenate([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)])
        near = np.append(near, np.array([0, -1, 3e3, -3e3], dtype))
        chosen = rng.random(n) < 0.5
        frame.loc[chosen, name] = rng.choice(
            near[near > 0] if name == "age" else near, chosen.sum()
        )
    for name, unseen in (("plan", "40"), ("city", "A"), ("branch", 8)):
        frame.loc[rng.random(n) < 0.1, name] = unseen
    return frame
