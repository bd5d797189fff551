"""The script that draws the charts, which every page holds."""

import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

_PRINT_IT = "import vl_convert as v; print(v.javascript_bundle('window.vegaEmbed = vegaEmbed;'))"


@cache
def vega_script() -> Future[str]:
    """Start to bundle Vega. That takes seconds and holds the GIL, so it gets a process."""
    command = [sys.executable, "-P", "-X", "utf8", "-c", _PRINT_IT]
    script = ThreadPoolExecutor(1).submit(subprocess.check_output, command, encoding="utf-8")
    script.add_done_callback(_forget_a_failure)
    return script


def _forget_a_failure(script: Future[str]) -> None:
    """Ctrl-C in a notebook ends the process too, and the next page must try again."""
    if script.exception():
        vega_script.cache_clear()
