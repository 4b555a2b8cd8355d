"""The program `audit`, which the wheel carries within its native module."""

import os
import signal
import sys
import sysconfig
from pathlib import Path


def main() -> None:
    from . import _native

    # Python's own handlers would never run, since the program doesn't return to the interpreter.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ.setdefault("AUDIT_PYTHON", sys.executable)
    started = Path(sys.argv[0])
    script = Path(sysconfig.get_path("scripts"), "audit") if started.suffix == ".py" else started.absolute()
    sys.exit(_native.main(script, ["audit", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
