"""Spare a night's process what it never uses, which is a third of a small night's time."""

import os
import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_lean() -> None:
    """Start no BLAS threads, and keep Arrow from importing pandas.

    Arrow does that at its first conversion, only to ask if the value is a pandas one. Told once
    that there is no pandas it stops asking, and still finds it when it truly needs it.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(0.0005)  # a thread that is back from a kernel should not wait long
    import pyarrow

    sys.meta_path.insert(0, _NoPandas)
    try:
        pyarrow.array([])
    finally:
        del sys.meta_path[0]
