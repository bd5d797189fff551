"""Models that MLflow saved, from their folders and from a real registry."""

import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import xgboost
import yaml
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skops.io import dumps, get_untrusted_types

import truerate
from tests.importing.test_import import NUMBERS, lgbm, night, xgb
from tests.importing.test_skops import cat, encoded
from tests.projects import FEATURES, classifier, customers
from tests.servers import PASSWORD, running_mlflow
from truerate import InputError, ModelError, SettingsError
from truerate.errors import WarehouseError
from truerate.importing.saved import mlflow_client

mlflow = pytest.importorskip("mlflow")

pytestmark = [
    pytest.mark.xdist_group("mlflow"),
    pytest.mark.filterwarnings("ignore:.*feature names", "ignore:::mlflow"),
]
ROWS = customers()


@pytest.fixture(autouse=True)
def _no_registry(monkeypatch, tmp_path):
    """Start in an empty folder, with none of the developer's servers."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "DATABRICKS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


def saved(folder, flavour, model, **options):
    getattr(mlflow, flavour).save_model(model, folder / "churn", pip_requirements=[], **options)
    return folder / "churn"


def edit(folder, flavour, **changes):
    mlmodel = yaml.safe_load((folder / "MLmodel").read_text())
    mlmodel["flavors"][flavour] |= changes
    (folder / "MLmodel").write_text(yaml.safe_dump(mlmodel))


def as_skops(model):
    types = get_untrusted_types(data=dumps(model))
    return {"serialization_format": "skops", "skops_trusted_types": types}


@pytest.mark.parametrize("form", ["skops", "pickle", "cloudpickle"])
def test_the_sklearn_flavour_keeps_its_numbers_and_classes(empty, form):
    model = make_pipeline(encoded(), lgbm()).fit(ROWS[FEATURES], ROWS.label.map({0: "a", 1: "b"}))
    options = as_skops(model) if form == "skops" else {"serialization_format": form}

    empty.set(positive="b").adopt(saved(empty.folder, "sklearn", model, **options) / "MLmodel")

    assert_allclose(night(empty, ROWS), model.predict_proba(ROWS[FEATURES]), atol=1e-7)
    assert empty.scores().predicted_class.tolist() == model.predict(ROWS[FEATURES]).tolist()
    assert truerate.models(empty.settings)[0].origin == {"folder": "churn"}


@pytest.mark.parametrize("kind", ["lightgbm", "lightgbm booster", "xgboost", "xgboost booster"])
def test_a_booster_of_a_bare_array_takes_its_names_from_the_signature(empty, kind):
    flavour, rows = kind.split()[0], ROWS[NUMBERS].astype(float)
    model = logged = (lgbm() if flavour == "lightgbm" else xgb()).fit(rows.to_numpy(), ROWS.label)
    if "booster" in kind:
        logged = model.booster_ if flavour == "lightgbm" else model.get_booster()
    options = as_skops(model) if kind == "lightgbm" else {}
    signature = mlflow.models.infer_signature(rows)

    empty.adopt(saved(empty.folder, flavour, logged, signature=signature, **options))

    assert_allclose(night(empty, ROWS), model.predict_proba(rows.to_numpy()), atol=1e-7)


def test_a_catboost_models_own_names_come_before_the_signatures(empty):
    model = cat().fit(ROWS[FEATURES], ROWS.label)
    signature = mlflow.models.infer_signature(ROWS[["region", "spend"]])

    empty.adopt(saved(empty.folder, "catboost", model, signature=signature))

    assert_allclose(night(empty, ROWS), model.predict_proba(ROWS[FEATURES]), atol=1e-7)


def test_the_loss_of_xgboosts_missing_is_told(empty, caplog):
    model = xgb(missing=40).fit(ROWS[NUMBERS], ROWS.label)

    empty.adopt(saved(empty.folder, "xgboost", model), missing=40)

    assert "give it with --missing" in caplog.text
    assert_allclose(night(empty, ROWS), model.predict_proba(ROWS[NUMBERS]), atol=1e-7)


def test_a_subclass_that_mlflow_did_not_keep_is_refused(empty):
    class Shifted(xgboost.XGBClassifier):
        pass

    model = Shifted(n_estimators=2).fit(ROWS[NUMBERS], ROWS.label)

    with pytest.raises(ModelError, match=r"Shifted, and the xgboost flavour keeps only its trees"):
        empty.adopt(saved(empty.folder, "xgboost", model))


def test_a_folders_own_code_is_not_trusted_or_run(empty, monkeypatch, caplog):
    (empty.folder / "churn_steps.py").write_text("def same(rows): return rows")
    with monkeypatch.context() as where_trained:
        where_trained.syspath_prepend(empty.folder)
        step = FunctionTransformer(__import__("churn_steps").same)
        model = make_pipeline(step, lgbm()).fit(ROWS[NUMBERS], ROWS.label)
        code = [str(empty.folder / "churn_steps.py")]
        folder = saved(empty.folder, "sklearn", model, code_paths=code, **as_skops(model))
        empty.adopt(folder, trust=["churn_steps.same"])
    del sys.modules["churn_steps"]

    assert "must be installed here and at night" in caplog.text
    with pytest.raises(ModelError, match=r"--trust churn_steps\.same"):
        empty.adopt(folder)
    with pytest.raises(ModelError, match="install it as a package"):
        empty.adopt(folder, trust=["churn_steps.same"])


def test_code_that_only_cloudpickle_can_save_is_refused(empty):
    model = make_pipeline(FunctionTransformer(lambda x: x), lgbm()).fit(ROWS[NUMBERS], ROWS.label)

    with pytest.raises(ModelError, match="a night could not import"):
        empty.adopt(saved(empty.folder, "sklearn", model, serialization_format="cloudpickle"))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_the_models_file_must_be_inside_the_folder(empty, way):
    folder = saved(empty.folder, "lightgbm", classifier().booster_)
    outside = (folder / "model.lgb").rename(empty.folder / "model.lgb")
    (folder / "link").symlink_to(outside)
    names = {"relative": "../model.lgb", "absolute": str(outside), "link": "link"}
    edit(folder, "lightgbm", data=names[way])

    with pytest.raises(ModelError, match="leads out of the MLflow folder"):
        empty.adopt(folder)


@pytest.mark.parametrize(
    ("mlmodel", "message"),
    [
        (None, "folder that holds its MLmodel"),
        ("flavors: [", "not as MLflow writes it"),
        ("flavors: {sklearn: {}}", "not as MLflow writes it"),
        ("flavors: {python_function: {}}", "only these flavours: python_function.*Log the class"),
        ("flavors: {catboost: {save_format: json}}", "saved as json"),
    ],
)
def test_a_folder_with_no_model_to_read_says_why(empty, mlmodel, message):
    if mlmodel:
        (empty.folder / "MLmodel").write_text(mlmodel)

    with pytest.raises(ModelError, match=message):
        empty.adopt(empty.folder)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A server with two versions of `churn`. The first is the champion, and a logged model."""
    folder = tmp_path_factory.mktemp("mlflow")
    with (
        running_mlflow(folder / "mlflow.db", folder / "artifacts") as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("MLFLOW_TRACKING_URI", server.uri)
        patch.setenv("MLFLOW_REGISTRY_URI", server.uri)
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        client = mlflow.MlflowClient()
        with mlflow.start_run(experiment_id="0"):
            first = mlflow.lightgbm.log_model(
                classifier(), name="model", registered_model_name="churn", pip_requirements=[]
            )
        second = lgbm().fit(ROWS[FEATURES], ROWS.label)
        client.create_model_version("churn", f"runs:/{first.run_id}/other", first.run_id)
        client.set_registered_model_alias("churn", "champion", "1")
        on_disk = client.create_run(client.create_experiment("disk", str(folder / "disk")))
        client.log_artifacts(on_disk.info.run_id, saved(folder, "lightgbm", second), "model")
        patch.undo()
        yield SimpleNamespace(
            server=server,
            database=folder / "mlflow.db",
            ids={"run_id": first.run_id, "model_id": first.model_id},
            on_disk=SimpleNamespace(run_id=on_disk.info.run_id, model=second),
        )


def test_the_command_imports_an_alias_and_lists_what_it_stood_for(empty, registry):
    env = {"MLFLOW_TRACKING_URI": registry.server.uri}

    ended = empty.cli("import", "models:/churn@champion", "--method", "none", "--promote", env=env)

    assert (ended.returncode, ended.stderr) == (0, "")
    assert_allclose(night(empty, ROWS), classifier().predict_proba(ROWS[FEATURES]), atol=1e-7)
    origin = {"address": "models:/churn@champion", "version": "1", **registry.ids}
    assert truerate.models(empty.settings)[0].origin == origin
    assert "address models:/churn@champion, version 1" in empty.cli("models").stdout


def test_a_sqlite_store_is_read_and_nothing_is_changed(empty, registry, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{registry.database}")
    before = dict(os.environ), registry.database.read_bytes()

    empty.adopt(f"runs:/{registry.on_disk.run_id}/model")

    assert (dict(os.environ), registry.database.read_bytes()) == before
    assert not list((empty.folder / "cwd").iterdir())
    expected = registry.on_disk.model.predict_proba(ROWS[FEATURES])
    assert_allclose(night(empty, ROWS), expected, atol=1e-7)


# Starting a process for each address would take seconds, so these ask the client directly.
@pytest.mark.parametrize("form", ["models:/churn/1", "models:/{model_id}", "runs:/{run_id}/model"])
def test_each_form_of_address_finds_the_model(tmp_path, registry, monkeypatch, form):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.server.uri)

    answer = mlflow_client.answer(form.format(**registry.ids), tmp_path)

    mlmodel = yaml.safe_load((tmp_path / answer["path"] / "MLmodel").read_text())
    assert mlmodel["model_id"] == registry.ids["model_id"]
    assert answer["origin"]["run_id"] == registry.ids["run_id"]


@pytest.mark.parametrize(
    "form",
    [
        "models:/other@champion",
        "models:/churn/9",
        "models:/churn/Staging",
        "models:/m-0",
        "runs:/0/model",
        "runs:/{run_id}/other",
    ],
)
@pytest.mark.filterwarnings("ignore:.*get_latest_versions")
def test_what_the_registry_lacks_is_unknown(tmp_path, registry, monkeypatch, form):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.server.uri)

    answer = mlflow_client.answer(form.format(**registry.ids), tmp_path)

    assert answer["problem"] == "unknown", answer


def test_an_unknown_alias_is_told_without_the_password(empty, registry, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.server.uri.replace("//", f"//a:{PASSWORD}@"))

    with pytest.raises(ModelError, match=r"a:\*\*\*@.* has no models:/churn@best .*Check") as error:
        empty.adopt("models:/churn@best")
    assert PASSWORD not in str(error.value)


def test_a_refused_token_is_not_repeated(empty, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.end_headers()
            self.wfile.write(f"bad {self.headers['Authorization']}".encode())

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", PASSWORD)
        with pytest.raises(InputError, match=r"Bearer \*\*\*.*Check MLFLOW_TRACKING_TOKEN"):
            empty.adopt("models:/churn/1")
        server.shutdown()


def test_a_silent_server_is_given_up(empty, registry, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", registry.server.uri)

    with registry.server.frozen(), pytest.raises(WarehouseError, match=r"silent for 0\.3 s"):
        empty.set(timeout_seconds=0.3).adopt("models:/churn/1")


def test_a_server_that_is_down_is_unreachable(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")

        assert mlflow_client.answer("models:/churn/1", tmp_path)["problem"] == "unreachable"


def test_without_mlflow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)

    assert "pip install '.[mlflow]'" in mlflow_client.answer("models:/churn/1", tmp_path)["words"]


@pytest.mark.parametrize(
    ("address", "uri", "message"),
    [
        ("models:/churn", "", "Write an MLflow address as"),
        ("models:/churn/1", "", "Set MLFLOW_TRACKING_URI"),
        ("models:/churn/1", "sqlite:///mlflow.db", "no MLflow store at"),
        ("models:/churn/1", "mlruns", "no MLflow store at"),
        ("models:/churn/1", "postgresql:///mlflow", "may migrate a database"),
    ],
)
def test_a_wrong_address_or_store_creates_nothing(empty, monkeypatch, address, uri, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    with pytest.raises(SettingsError, match=message):
        empty.adopt(address)
    assert not list((empty.folder / "cwd").iterdir())


def test_a_night_imports_neither_mlflow_nor_skops(project):
    ended = project.cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert ended.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"mlflow", "skops"}
