"""DuckDB reads one S3 object from several threads at once, and each must get its own bytes."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tests.servers import s3_folder
from truerate.warehouse.session import open_session

s3_store = pytest.importorskip("truerate.warehouse.stores.s3")


def test_a_seek_on_one_thread_does_not_move_anothers_read(empty, s3):
    s3_folder(s3).write("bytes", bytes(range(200)))
    with open_session(empty.settings) as session:
        file = s3_store.S3Reader(session.patience).open(f"{s3}/bytes")

    with file, ThreadPoolExecutor(1) as other:
        file.seek(10)
        other.submit(file.seek, 100).result()

        assert file.read(2) == bytes([10, 11])
        assert other.submit(file.read, 2).result() == bytes([100, 101])


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv.gz"])
def test_threads_that_share_an_object_give_the_files_own_sums(empty, s3, monkeypatch, name):
    """Without compression nothing fails: the wrong bytes are other rows' values."""
    rows = pd.DataFrame({f"x{n}": np.arange(100_000) * n for n in range(1, 5)})
    if name.endswith("parquet"):
        options = {"compression": None, "use_dictionary": False, "row_group_size": 5000}
        rows.to_parquet(empty.folder / name, **options)
    else:
        rows.to_csv(empty.folder / name, index=False)
    s3_folder(s3).put(name, str(empty.folder / name))
    seek = s3_store._Object.seek
    monkeypatch.setattr(s3_store._Object, "seek", lambda *a: (seek(*a), time.sleep(0.002))[0])

    with open_session(empty.set(threads=4).settings) as session:
        session.allow_s3()
        (found,) = session.rows(f"select sum(x1) as x1, sum(x4) as x4 from '{s3}/{name}'")

    assert found == rows[["x1", "x4"]].sum().to_dict()
