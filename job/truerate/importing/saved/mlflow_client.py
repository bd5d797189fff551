"""The program that `mlflow_registry.py` runs: download an address, and write `answer.json`."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from truerate.errors import SettingsError, import_extra

_DENIED = ("UNAUTHENTICATED", "PERMISSION_DENIED", "CUSTOMER_UNAUTHORIZED")
_UNKNOWN = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "ENDPOINT_NOT_FOUND", "INVALID_PARAMETER_VALUE")
# By name, since requests, botocore and Python each have their own.
_UNREACHABLE = {"ChunkedEncodingError", "ConnectionError", "RetryError", "Timeout", "TimeoutError"}


def answer(address: str, folder: Path) -> dict[str, Any]:
    """Return the download's `path` and `origin`, or a `problem` with the library's `words`."""
    try:
        mlflow = import_extra("mlflow", extra="mlflow")
    except SettingsError as error:
        return {"problem": "no_mlflow", "words": str(error)}
    try:
        client = mlflow.MlflowClient()
        (folder / "started").touch()
        pinned, origin = _resolved(client, address.rstrip("/"))
        path = mlflow.artifacts.download_artifacts(pinned, dst_path=str(folder / "model"))
    except Exception as error:  # each store behind MLflow has errors of its own
        return _problem(error)
    return {"path": path, "origin": {key: str(value) for key, value in origin.items() if value}}


def _resolved(client: Any, address: str) -> tuple[str, dict[str, Any]]:
    """Return an address that cannot move, as an alias can, and what it stands for."""
    scheme, _, rest = address.partition(":/")
    name, _, suffix = rest.partition("/")
    if scheme == "runs":
        return address, {"run_id": client.get_run(name).info.run_id}
    if suffix.isdigit():
        found = client.get_model_version(name, suffix)
    elif suffix:
        stages = None if suffix.lower() == "latest" else [suffix]
        if not (versions := client.get_latest_versions(name, stages)):
            raise LookupError(f"{name} has no version that is {suffix}")
        found = max(versions, key=lambda each: int(each.version))
    elif "@" in name:
        found = client.get_model_version_by_alias(*name.rsplit("@", 1))
    else:
        return address, {"run_id": client.get_logged_model(name).source_run_id, "model_id": name}
    origin = {"version": found.version, "run_id": found.run_id, "model_id": found.model_id}
    return f"models:/{found.name}/{found.version}", origin


def _problem(error: BaseException) -> dict[str, str]:
    """Judge an error by its causes too: MLflow reports most of them as a missing file."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    for cause in causes:
        status = getattr(getattr(cause, "response", None), "status_code", None) or 0
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if isinstance(cause, ImportError):
            return {"problem": "no_package", "words": str(cause)}
        if getattr(cause, "error_code", None) in _DENIED or status in (401, 403):
            return {"problem": "denied", "words": str(cause)}
        if kinds & _UNREACHABLE or status == 429 or status >= 500:
            return {"problem": "unreachable", "words": str(causes[-1])}
    is_unknown = getattr(error, "error_code", None) in _UNKNOWN or type(error) is LookupError
    words = re.sub(r"^[A-Z_]+: ", "", str(error))
    return {"problem": "unknown" if is_unknown else "other", "words": words}


if __name__ == "__main__":
    own_folder = Path(sys.argv[2])
    (own_folder / "answer.json").write_text(json.dumps(answer(sys.argv[1], own_folder)))
