"""Running the program `audit`, for the steps that need none of the caller's objects."""

import os
import sys
from typing import Any

from ._errors import Error, EvidenceError

# `-P` keeps a file of the working folder from standing in for a module.
AUDIT = [sys.executable, "-P", "-m", "sealrun"]


def flags(**keywords: Any) -> list[str]:
    """`lower_is_better=["a"]` gives `--lower-is-better=a`."""
    words = []
    for name, value in keywords.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                words.append(flag)
            elif item is not None and item is not False:
                words.append(f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}")
    return words


def audit(*words: "str | os.PathLike[str]") -> str:
    """What the command prints. It raises if the command refuses, but not if something is only unproved."""
    return audit_with_status(*words)[0]


def audit_with_status(*words: "str | os.PathLike[str]") -> tuple[str, int]:
    """The same, with its exit status."""
    import subprocess

    done = subprocess.run([*AUDIT, *words], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode in (0, 3) or (done.returncode == 1 and done.stdout):
        return done.stdout, done.returncode
    raise (EvidenceError if done.returncode == 1 else Error)(done.stderr.strip().removeprefix("error: "))
