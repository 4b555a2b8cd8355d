"""The process that `audit` starts to serve a study file's functions. Requests come as lines on its standard input."""

import os
import sys
import threading
from pathlib import Path

from ._host import Host


def main() -> None:
    # A function's own `print` or `input` must not touch the lines that we exchange.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # A cached file may be taken for one that was edited within the same second.
    sys.dont_write_bytecode = True
    lock = threading.Lock()

    def send(line: str) -> None:
        with lock:
            print(line, file=answers, flush=True)

    try:
        Host(send, Path.cwd(), {}).serve(requests.readline)
    finally:
        # A function that hangs must not keep this process.
        os._exit(0)
