"""What a night is compared with: python scripts.py SCRIPT MODEL, in a project's folder.

Each writes the id and probabilities, and those for boosters also the margins and class, as truerate
does. None checks anything.
"""

import sys

import duckdb
import numpy as np

FEATURES = "select * exclude (label) from 'rows.parquet'"


def load(model):
    if model.endswith(".txt"):
        import lightgbm

        return lightgbm.Booster(model_file=model)
    import xgboost

    return xgboost.Booster(model_file=model)


def columns(ids, probability):
    """`probability` is rows by outputs. An affine map of the log-odds stands for the calibrator."""
    margin = np.log(probability / (1 - probability)).T.astype(float)
    calibrated = 1 / (1 + np.exp(-0.9 * margin + 0.1))
    assigned = calibrated.argmax(axis=0) if len(margin) > 1 else (calibrated[0] > 0.5).astype(int)
    named = {
        f"{name}_{i}": x
        for name, rows in (("p", calibrated), ("m", margin))
        for i, x in enumerate(rows)
    }
    return {"id": ids, **named, "class": assigned}


def plain(model):
    """DuckDB to pandas, the library, and pandas to Parquet."""
    import pandas as pd

    booster, frame = load(model), duckdb.sql(FEATURES).df()
    ids = frame.pop("id")
    probability = getattr(booster, "inplace_predict", booster.predict)(frame)
    pd.DataFrame(columns(ids, probability.reshape(len(frame), -1))).to_parquet("plain.parquet")


def streamed(name, score):
    """Stream batches, and write on another thread with truerate's own Parquet options."""
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = pending = None
    with ThreadPoolExecutor(1) as pool:
        for batch in duckdb.sql(FEATURES).to_arrow_reader(65_536):
            ids, *features = (
                np.from_dlpack(c) if not c.null_count else np.array(c) for c in batch.columns
            )
            arrays = score(ids, features)
            table = pa.table(
                [
                    pa.Array.from_buffers(
                        pa.from_numpy_dtype(a.dtype),
                        len(a),
                        [None, pa.py_buffer(np.ascontiguousarray(a))],
                    )
                    for a in arrays.values()
                ],
                list(arrays),
            )
            packed = dict.fromkeys(("id", "class"), "DELTA_BINARY_PACKED")
            options = {"compression": "none", "column_encoding": packed, "use_dictionary": False}
            options |= {"write_statistics": False, "write_batch_size": 16_384}
            writer = writer or pq.ParquetWriter(f"{name}.parquet", table.schema, **options)
            if pending:
                pending.result()
            pending = pool.submit(writer.write_table, table)
    writer.close()


def expert(model):
    """Streamed, on oneDAL."""
    import daal4py

    converted = daal4py.mb.convert_model(load(model))

    def score(ids, features):
        probability = converted.predict_proba(np.stack(features, axis=1))
        return columns(ids, probability[:, 1:] if probability.shape[1] == 2 else probability)

    streamed("expert", score)


def copy(model):
    """Reading and writing alone."""
    n_floats = 10 if "tiers" in model else 2

    def score(ids, features):
        floats = {f"f{i}": x.astype(float, copy=False) for i, x in enumerate(features[:n_floats])}
        return {"id": ids, **floats, "class": ids & 1}

    streamed("copy", score)


def estimator(model, *, has_categories=False):
    """DuckDB to pandas, a pickle's `predict_proba`, and pandas to Parquet."""
    import joblib

    frame = duckdb.sql(FEATURES).df()
    scores = frame[["id"]]
    if has_categories:
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    probability = joblib.load(model).predict_proba(frame.drop(columns="id"))[:, 1]
    scores.assign(p=probability).to_parquet("estimator.parquet")


def categories(model):
    estimator(model, has_categories=True)


def onnx(model):
    """A whole pipeline in ONNX Runtime, streamed."""
    import onnxruntime
    import pyarrow as pa
    import pyarrow.parquet as pq

    session = onnxruntime.InferenceSession(model)
    types = {
        each.name: object if "string" in each.type else np.float32 for each in session.get_inputs()
    }
    with pq.ParquetWriter("onnx.parquet", pa.schema({"id": "int64", "p": "float"})) as writer:
        for batch in duckdb.sql(FEATURES).to_arrow_reader(65_536):
            inputs = {name: np.array(batch[name], kind)[:, None] for name, kind in types.items()}
            probability = session.run(["probabilities"], inputs)[0][:, 1]
            writer.write_table(pa.table({"id": batch["id"], "p": probability}))


if __name__ == "__main__":
    scripts = plain, expert, copy, estimator, categories, onnx
    {script.__name__: script for script in scripts}[sys.argv[1]](sys.argv[2])
