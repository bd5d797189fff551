"""Run a command, and print its seconds and peak MB. A child inherits its parent's peak, so this
parent stays small."""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print([time.perf_counter() - start, peak])
sys.exit(code)
