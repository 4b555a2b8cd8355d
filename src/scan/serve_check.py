"""Serves one function of a user's file as a check: each line in is an episode, and each line out is its result."""

import json
import os
import runpy
import sys
import traceback
from typing import Any


def main(file: str, name: str) -> None:
    # The function's own `print` must not touch the lines that we exchange.
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.path[0] = os.path.dirname(file)

    def send(**answer: Any) -> None:
        print(json.dumps(answer, default=list), file=answers, flush=True)

    try:
        function = runpy.run_path(file).get(name)
        if not callable(function):
            return send(error=f"the file has no function `{name}`")
        send(value=None)
        for line in sys.stdin.buffer:
            send(value=function(json.loads(line)))
    except Exception:
        send(error=traceback.format_exc(limit=-3))


main(*sys.argv[1:])
