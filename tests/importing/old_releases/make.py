"""Remake the folders beside this file: models that old releases saved, with their own answers.

    python tests/importing/old_releases/make.py [FOLDER ...]

It needs uv on the PATH and the network. The tests that read the folders need neither.
"""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent

# By folder: a Python and the packages of its day. The first package is the one that saves models.
RELEASES = {
    "lightgbm-3.0": ("3.8", "lightgbm==3.0.0 scikit-learn==0.23.2 pandas==1.2.5 numpy==1.19.5"),
    "lightgbm-3.3": ("3.9", "lightgbm==3.3.5 scikit-learn==1.0.2 pandas==1.4.4 numpy==1.23.5"),
    "lightgbm-4.5": ("3.11", "lightgbm==4.5.0 scikit-learn==1.3.2 pandas==2.0.3 numpy==1.26.4"),
    "lightgbm-4.6": ("3.11", "lightgbm==4.6.0 scikit-learn==1.8.0 pandas==2.2.3 numpy==2.2.6"),
    "lightgbm-4.7": ("3.11", "lightgbm==4.7.0 scikit-learn==1.9.1 pandas==2.2.3 numpy==2.2.6"),
    "lightgbm-4.7-sklearn-1.10": (
        "3.13",
        "lightgbm==4.7.0 scikit-learn==1.10.0 pandas==2.2.3 numpy==2.2.6",
    ),
    "sklearn-1.5": ("3.11", "scikit-learn==1.5.2 pandas==2.2.3 numpy==2.2.6"),
    "sklearn-1.9": ("3.11", "scikit-learn==1.9.1 pandas==2.2.3 numpy==2.2.6"),
    "xgboost-1.0": ("3.8", "xgboost==1.0.2 scikit-learn==0.23.2 pandas==1.2.5 numpy==1.19.5"),
    "xgboost-1.5": ("3.9", "xgboost==1.5.2 scikit-learn==1.0.2 pandas==1.4.4 numpy==1.23.5"),
    "xgboost-1.7": ("3.11", "xgboost==1.7.6 scikit-learn==1.3.2 pandas==2.0.3 numpy==1.26.4"),
    "xgboost-2.1": ("3.11", "xgboost-cpu==2.1.4 scikit-learn==1.6.1 pandas==2.2.3 numpy==2.2.6"),
    "xgboost-3.2-sklearn-1.10": (
        "3.13",
        "xgboost-cpu==3.2.0 scikit-learn==1.10.0 pandas==2.2.3 numpy==2.2.6",
    ),
}


def make(name: str) -> None:
    python, packages = RELEASES[name]
    shutil.rmtree(HERE / name, ignore_errors=True)
    (HERE / name).mkdir()
    command = [
        "uv",
        "run",
        "--quiet",
        "--isolated",
        "--no-config",
        "--no-project",
        "--python",
        python,
    ]
    for package in [*packages.split(), "setuptools<80"]:
        command += ["--with", package]
    library = name.partition("-")[0]
    script = ["python", "-W", "ignore", str(HERE.absolute() / "save_models.py"), library]
    subprocess.run([*command, *script], cwd=HERE / name, check=True)


if __name__ == "__main__":
    for folder in sys.argv[1:] or RELEASES:
        make(folder)
