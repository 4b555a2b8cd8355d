"""Runs a script beside this one. Prints its CPU seconds and peak MiB, and the seconds of `import sealrun`."""

import os
import subprocess
import sys
from pathlib import Path

TIME_IMPORT = "import time; began = time.perf_counter(); import sealrun; print(time.perf_counter() - began)"

script = Path(__file__).with_name(sys.argv[1])
child = subprocess.Popen([sys.executable, script, *sys.argv[2:]], env=os.environ | {"AUDIT_HOME": "home"})
_, status, usage = os.wait4(child.pid, 0)
assert status == 0
imported = float(subprocess.check_output([sys.executable, "-c", TIME_IMPORT]))
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, imported)
