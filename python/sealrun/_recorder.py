"""`audit record` and `audit replay` around a stretch of this process, such as one test.

Both commands start a program and give it the proxy's variables. Here that program only hands those over, and waits.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._errors import Error
from ._program import AUDIT

HOLDER = ["sh", "-c", 'umask 077; env -0 >"$SEALRUN_ENV.new"; mv "$SEALRUN_ENV.new" "$SEALRUN_ENV"; read -r line; :']
# What a shell or `audit` itself adds to the variables.
INCIDENTAL = {"_", "SHLVL", "PWD", "OLDPWD", "SEALRUN_ENV", "AUDIT_PYTHON"}
GLANCE_SECONDS = 0.005


class Recorder:
    def __init__(self, words: Sequence[str], folder: Path) -> None:
        """Starts `audit` with these words in `folder`, and waits until its proxy listens."""
        self._scratch = tempfile.TemporaryDirectory()
        scratch = Path(self._scratch.name)
        handed = scratch / "variables"
        with (scratch / "out").open("w") as out, (scratch / "err").open("w") as err:
            self._process = subprocess.Popen(
                [*AUDIT, *words, "--json", "--", *HOLDER],
                cwd=folder,
                env=os.environ | {"SEALRUN_ENV": str(handed)},
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
            )
        while not handed.exists():
            if self._process.poll() is not None:
                said = json.dumps(self.finish().get("findings"), indent=1)
                raise Error(f"`audit {words[0]}` didn't start: {said}")
            time.sleep(GLANCE_SECONDS)
        pairs = (os.fsdecode(line).partition("=") for line in handed.read_bytes().split(b"\0") if line)
        self.variables = {
            name: value for name, _, value in pairs if name not in INCIDENTAL and os.environ.get(name) != value
        }
        """Those that point clients at the proxy, and that take the place of keys."""
        handed.unlink()

    def finish(self) -> dict[str, Any]:
        """Ends the stretch, and gives the command's JSON."""
        self._process.communicate()
        with self._scratch as scratch:
            out, err = (Path(scratch, name).read_text(encoding="utf-8") for name in ("out", "err"))
        if not out.strip():
            raise Error(err.strip().removeprefix("error: "))
        return dict(json.loads(out))
