"""Models that other releases saved give the answers that those releases gave.

`old_releases/make.py` makes the files, and records each release's own answers beside them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import truerate
from tests.importing.old_releases.save_models import ASKED, NUMBERS, PLANS
from truerate import ModelError

FOLDER = Path(__file__).parent / "old_releases"
ANSWERS = {
    f"{path.parent.name}/{name}": np.array(answer)
    for path in sorted(FOLDER.glob("*/answers.json"))
    for name, answer in json.loads(path.read_text()).items()
}
# The installed libraries warn of what they are dropping, and of the arrays that a pipeline passes.
pytestmark = pytest.mark.filterwarnings("ignore:.*(feature names|dart|gblinear)")


def what_the_file_lacks(name):
    release, file = name.split("/")
    options = {}
    if file.endswith((".bin", ".deprecated")) or (release == "xgboost-1.0" and ".json" in file):
        options["features"] = NUMBERS
    if release.startswith("xgboost") and file == "categories.json":
        options["levels"] = {"plan": PLANS}
    if release == "xgboost-2.1" and file in ("missing.json", "missing.deprecated"):
        options["missing"] = 0
    if name == "lightgbm-4.6/calibrated_temperature.joblib":
        options["calibrator_input"] = "probability"
    return options


def probabilities(project):
    found = truerate.load(project.settings).score(ASKED).select("^probability.*$").to_numpy()
    return found[:, 0] if found.shape[1] == 1 else found


@pytest.mark.parametrize("name", ANSWERS)
def test_a_saved_model_gives_the_answers_of_the_release_that_saved_it(empty, name):
    method = None if "calibrated" in name else "none"

    made = empty.adopt(FOLDER / name, method=method, **what_the_file_lacks(name))

    tolerance = 1e-6 if name.startswith("xgboost") else 1e-9  # XGBoost computes in float32
    assert_allclose(probabilities(empty), ANSWERS[name], atol=tolerance, rtol=0)
    if not any(kind in name for kind in ("linear", "folds", "pipeline", "temperature")):
        assert made.fallback_reason is None


@pytest.mark.parametrize("release", ["xgboost-1.0", "xgboost-1.5"])
@pytest.mark.parametrize("suffix", ["json", "bin", "joblib"])
def test_classes_that_an_old_xgboost_estimator_saved_keep_their_names(empty, release, suffix):
    empty.adopt(FOLDER / release / f"classes.{suffix}", features=NUMBERS)

    assert truerate.load(empty.settings).classes == ["low", "middle", "top"]


@pytest.mark.parametrize("name", ["lightgbm-4.5/one_leaf_classes.txt", "lightgbm-3.3/one_leaf.txt"])
def test_a_night_explains_trees_of_one_leaf(empty, name):
    empty.write(ASKED.assign(id=range(len(ASKED)))).set(reasons=1).adopt(FOLDER / name)

    empty.run()

    found = empty.scores().filter(regex="^probability").to_numpy()
    assert_allclose(found, ANSWERS[name].reshape(len(ASKED), -1), atol=1e-9)


def test_a_night_feeds_old_calibrated_folds_what_they_were_fitted_on(empty):
    name = "lightgbm-4.6/calibrated_pipeline.joblib"
    empty.write(ASKED.assign(id=range(len(ASKED))))

    assert empty.cli("import", FOLDER / name).returncode == 0
    assert empty.cli("run").returncode == 0

    assert_allclose(empty.scores().probability, ANSWERS[name], atol=1e-9)


def test_a_binary_file_that_is_cut_short_or_too_old_is_refused(empty):
    path = Path(shutil.copy(FOLDER / "xgboost-1.0/plain.bin", empty.folder))
    content = path.read_bytes()
    for length in range(180, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match="not a whole XGBoost model"):
            empty.adopt(path, features=NUMBERS)

    path.write_bytes(content[:20] + bytes(8) + content[28:])  # the release, which was 0 before 1.0
    with pytest.raises(ModelError, match=r"binary format of XGBoost before 1\.0.*save_model"):
        empty.adopt(path, features=NUMBERS)
