"""Fetch a model by its MLflow address.

MLflow runs in a process of its own (`mlflow_client.py`). Importing it rewires logging and starts
telemetry, only environment variables set its limits, and some of its waits have none.
"""

import json
import math
import os
import re
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import unquote

from truerate.errors import ModelError, SettingsError
from truerate.secrets import Secrets
from truerate.settings import Settings
from truerate.warehouse.faults import Lasting, Passing, Patience, Rejected
from truerate.warehouse.waits import silence

START_SECONDS = 60  # to import MLflow, before any server is asked

_ADDRESS = re.compile(r"models:/(m-\w+|[^/]+@[\w-]+|[^/]+/\w+)/?|runs:/[\w-]+/.+")
_TRACKING, _REGISTRY = "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"
_SECRET_VARIABLE = re.compile(
    r"(MLFLOW|DATABRICKS|AZURE)_\w*(PASSWORD|TOKEN|SECRET|ACCESS_KEY|CONNECTION_STRING)"
)


@dataclass(frozen=True)
class Fetched:
    path: Path
    origin: dict[str, str]


def is_address(model: str) -> bool:
    return model.startswith(("models:/", "runs:/"))


@contextmanager
def fetched(address: str, settings: Settings) -> Iterator[Fetched]:
    """Yield a temporary copy of a model's folder or file, with what the address resolved to."""
    if not _ADDRESS.fullmatch(address):
        raise SettingsError(
            "Write an MLflow address as models:/NAME@ALIAS, models:/NAME/VERSION, models:/MODEL_ID "
            f"or runs:/RUN_ID/PATH. {_TRACKING} names the server."
        )
    patience = Patience.of(settings)
    secrets = settings.secrets()
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.fullmatch(name):
            secrets.add(value)
        elif name in (_TRACKING, _REGISTRY):
            secrets.add_setting(value)
            for token in re.findall("://([^:/@]+)@", value):  # in a user name's place
                secrets.add(token)
    with TemporaryDirectory(prefix="truerate-") as folder:
        yield patience.retrying(
            lambda: _fetch(address, Path(mkdtemp(dir=folder)), patience.timeout_seconds, secrets),
            f"fetch {address}",
            secrets,
        )


def _fetch(address: str, folder: Path, seconds: float, secrets: Secrets) -> Fetched:
    tracking = os.environ.get(_TRACKING) or os.environ.get(_REGISTRY) or _default_store()
    registry = os.environ.get(_REGISTRY)
    env = os.environ | {
        _TRACKING: _harmless(tracking, folder / "tracking.db", seconds),
        "MLFLOW_ALLOW_FILE_STORE": "true",  # newer releases refuse an mlruns folder otherwise
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # retries must not multiply
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(math.ceil(seconds) + 1),
        "PYTHONWARNINGS": "ignore",
        "TMPDIR": str(folder),
    }
    if registry:
        env[_REGISTRY] = _harmless(registry, folder / "registry.db", seconds)
    # -P keeps the working directory's files from being imported.
    command = [sys.executable, "-P", "-m", f"{__package__}.mlflow_client", address, str(folder)]
    nowhere = subprocess.DEVNULL  # MLflow's own log is not redacted
    with subprocess.Popen(command, env=env, stdin=nowhere, stdout=nowhere, stderr=nowhere) as child:
        try:
            _wait(child, folder, seconds)
        finally:
            child.kill()
    if child.returncode:
        raise Lasting(f"MLflow's client ended with code {child.returncode}. Check its install.")
    answer = json.loads((folder / "answer.json").read_text())
    if "problem" not in answer:
        return Fetched(Path(answer["path"]), {"address": address, **answer["origin"]})

    # A query string may hold the signature that lets its reader download a file.
    words = secrets.redact(re.sub(r"\?[\w-]+=[^\s'\")]*", "", answer["words"]))[:400].rstrip(". ")
    store = registry if registry and address.startswith("models:") else tracking
    match answer["problem"]:
        case "no_mlflow":
            raise SettingsError(answer["words"])
        case "no_package":
            raise SettingsError(f"MLflow needs another package for {address}: {words}. Install it.")
        case "unknown":
            raise ModelError(
                f"MLflow at {store} has no {address} ({words}). Check the address, and that "
                f"{_TRACKING} names the right server."
            )
        case "denied":
            raise Rejected(
                f"{words}. Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD."
            )
        case "unreachable":
            raise Passing(
                f"{words}. Check that {store} is the server's address, and that it is up."
            )
    raise Rejected(f"{words}. Check the address, {_TRACKING} and your access to the model's files.")


def _default_store() -> str:
    """Return the store that MLflow would use, if it is there. MLflow would create one."""
    if Path("mlflow.db").is_file():
        return "sqlite:///mlflow.db"
    if Path("mlruns").is_dir():
        return "mlruns"
    raise SettingsError(
        f"Set {_TRACKING} to MLflow's server, such as https://mlflow.example.com, or to its "
        "file, such as sqlite:///mlflow.db."
    )


def _harmless(uri: str, copy: Path, seconds: float) -> str:
    """Return the address at which MLflow can read a store without changing it.

    MLflow creates a store that is absent, and migrates an older database in place, after which
    its owner's release cannot open it. So it gets a copy of a SQLite file, and no other database.
    """
    if re.match(r"(postgresql|mysql|mssql)(\+\w+)?:", uri):
        raise SettingsError(
            "MLflow's client may migrate a database that it opens, so truerate does not give it "
            f"one. Set {_TRACKING} to the address of the MLflow server that uses that database."
        )
    local = re.fullmatch(r"(sqlite(?:\+\w+)?:///|file:(?://)?)([^?]*).*|(?!databricks)[^:]+", uri)
    if not local:
        return uri
    path = Path(unquote(local[2]) if local[1] else uri).absolute()
    if not path.exists():
        raise SettingsError(f"There is no MLflow store at {path}. Check {_TRACKING}.")
    if not uri.startswith("sqlite"):
        return uri
    read_only = f"{path.as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(read_only, timeout=seconds, uri=True)) as database:
            database.execute("vacuum into ?", [str(copy)])
    except sqlite3.Error as error:
        is_locked = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        raise (Passing if is_locked else Rejected)(f"{path}: {error}. Check {_TRACKING}.") from None
    return f"sqlite:///{copy}"


def _wait(child: subprocess.Popen[bytes], folder: Path, seconds: float) -> None:
    """Wait for as long as the folder keeps changing. The client marks its start there."""
    last_size, deadline = None, time.monotonic() + START_SECONDS
    while child.poll() is None:
        with suppress(FileNotFoundError):  # a temporary file went while it was counted
            size = sum(1 + path.stat().st_size for path in folder.rglob("*"))
            if size != last_size and (folder / "started").exists():
                last_size, deadline = size, time.monotonic() + seconds
        if time.monotonic() > deadline:
            raise Passing(silence(seconds))
        time.sleep(0.05)
