"""Damaged models and bundles, and input past the limits, are refused: never a crash or a hang."""

import json
import random
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import xgboost

import truerate
from tests.projects import FEATURES, classifier, customers
from truerate import ModelError
from truerate.bundle.manifest import _digest
from truerate.engine.runner import Engine
from truerate.importing.saved.xgboost_releases import restated
from truerate.model.loading import read_trees

NUMBERS = [
    b"-1",
    b"0",
    b"1",
    b"-7",
    b"255",
    b"99999",
    b"2147483648",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"",
]


def model_file(name):
    if name == "m.txt":
        return classifier(3).booster_.model_to_string(num_iteration=3).encode()
    rows = customers()
    model = xgboost.XGBClassifier(n_estimators=4, max_depth=4, enable_categorical=True, n_jobs=1)
    return bytes(model.fit(rows[FEATURES], rows.label).get_booster().save_raw(name[2:]))


def damaged(content, rng):
    at, kind = rng.randrange(len(content)), rng.randrange(6)
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + content[at + rng.randrange(1, 40) :]
    if kind == 2:
        return content[:at] + rng.randbytes(1) + content[at + 1 :]
    number = rng.choice(list(re.finditer(rb"-?\d+", content)))
    return content[: number.start()] + rng.choice(NUMBERS) + content[number.end() :]


@pytest.mark.parametrize("name", ["m.txt", "m.json", "m.ubj"])
def test_whatever_a_reader_accepts_is_safe_to_run(name, request):
    content, rng, n_refused = model_file(name), random.Random(name), 0
    rows = np.random.default_rng(0).normal(0, 40, 100)

    for _ in range(attempts := request.config.getoption("--mutations")):
        try:
            forest = read_trees(
                "lightgbm" if name == "m.txt" else "xgboost", damaged(content, rng), None
            ).forest
            if forest:
                engine, columns = Engine(forest), dict.fromkeys(range(forest.n_features), rows)
                assert engine.margins(columns, 100)[0].shape == (len(forest.base), 100)
                engine.shap(columns, 100, 0)
        except ModelError:
            n_refused += 1

    assert attempts / 4 < n_refused < attempts


@pytest.mark.parametrize("name", ["m.txt", "m.json", "m.ubj"])
def test_importing_a_damaged_file_gives_a_checked_bundle_or_exit_2(empty, name, request):
    content, rng, codes = model_file(name), random.Random(1), set()

    for _ in range(request.config.getoption("--mutations") // 25):
        (empty.folder / name).write_bytes(damaged(content, rng))
        try:
            empty.adopt(empty.folder / name)
        except truerate.TruerateError as error:
            codes.add(error.exit_code)

    assert codes == {2}


def test_a_damaged_binary_xgboost_file_is_read_or_refused(request):
    content = (
        Path(__file__).parent.parent / "importing/old_releases/xgboost-1.5/stopped.bin"
    ).read_bytes()
    rng, n_refused = random.Random(0), 0

    for _ in range(attempts := request.config.getoption("--mutations")):
        try:
            read_trees("xgboost", restated(damaged(content, rng)).content, None)
        except ModelError:
            n_refused += 1

    assert attempts / 4 < n_refused < attempts


def test_any_change_to_a_bundle_is_refused(project, request):
    rng, probability = random.Random(0), truerate.load(project.settings).score(customers())
    for path in sorted(project.folder.glob("artifacts/v1-*/*")):
        content = path.read_bytes()
        for _ in range(request.config.getoption("--mutations") // 5):
            path.write_bytes(changed := damaged(content, rng))
            if path.suffix == ".txt" and changed != content:
                with pytest.raises(ModelError, match="was changed"):
                    truerate.load(project.settings)
                continue
            try:  # a change of white space alone changes nothing
                assert truerate.load(project.settings).score(customers()).equals(probability)
            except ModelError as error:
                assert re.search("damaged|Upgrade", str(error))
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.update(format=3), "format 3.*Upgrade truerate"),
        (lambda m: m["model"].update(scale=1.1), "answers here differ from those of lightgbm"),
        (lambda m: m["features"][2]["levels"].reverse(), "answers here differ"),
        (lambda m: m["features"].pop(), "does not fit its model"),
        (lambda m: m["classes"].append(2), "does not fit its model"),
        (lambda m: m["model"].update(file="../../rows.parquet"), "damaged"),
    ],
)
def test_a_manifest_with_a_fresh_digest_must_still_fit_its_model(project, edit, cause):
    (path,) = project.folder.glob("artifacts/*/manifest.json")
    fields = json.loads(path.read_text())
    del fields["digest"]
    edit(fields)
    path.write_text(json.dumps(fields | {"digest": _digest(fields)}))

    with pytest.raises(ModelError, match=cause):
        project.run()


def chain(depth, n_features=1, n_classes=1):
    """Return LightGBM text for trees that only ever go right."""

    def line(name, values):
        return f"{name}={' '.join(map(str, values))}\n"

    tree = f"num_leaves={depth + 1}\n" + line("left_child", range(-1, -depth - 1, -1))
    tree += line("right_child", [*range(1, depth), -depth - 1]) + line("threshold", range(depth))
    tree += "".join(
        line(n, [0] * depth)
        for n in ("split_feature", "split_gain", "decision_type", "internal_count")
    )
    tree += "".join(line(n, [1] * (depth + 1)) for n in ("leaf_value", "leaf_count"))
    header = f"tree\nnum_class={n_classes}\nobjective=binary\n" + line(
        "tree_sizes", [1] * n_classes
    )
    header += line("feature_names", (f"x{i}" for i in range(n_features))) + line(
        "feature_infos", ["[0:1]"] * n_features
    )
    return header + f"\nTree=0\n{tree}" * n_classes + "\nend of trees\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda: chain(100_000), "deeper than the limit of 1,000"),
        (lambda: chain(1, n_features=500_000), "the limit is 20,000"),
        (lambda: chain(1, n_classes=20_000), "2 to 500 classes"),
        (None, "the limit is 1 GiB"),
    ],
)
def test_a_model_past_a_limit_is_refused_under_a_memory_cap(empty, text, cause):
    with (empty.folder / "m.txt").open("w") as file:
        file.write(text()) if text else file.truncate(50 << 30)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    refused = empty.cli("import", "m.txt", "--method", "none", preexec_fn=cap)

    assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr
