"""Time lleaves, in an environment of its own: python lleaves_peer.py MODEL ROWS.npy OUT.npy"""

import sys
import timeit

import lleaves
import numpy as np

path, rows, out = sys.argv[1:]
model, x = lleaves.Model(path), np.load(rows)
model.compile(cache=f"{path}.elf", raw_score=True, finline="deep" not in path)
np.save(out, model.predict(x, n_jobs=1))
print(min(timeit.repeat(lambda: model.predict(x, n_jobs=1), number=1, repeat=3)))
