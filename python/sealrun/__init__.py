"""Run experiments on LLM agents into signed journals that anyone can verify, replay and analyze offline.

```python
study = sealrun.Study(tasks=rows, models={"m": {"provider": "ollama", "model": "smollm2"}}, scorers=["includes"])
run = study.run("runs/first")
run.cells().to_pandas()
```
"""

from ._commands import compare, import_logs, import_table, scan
from ._errors import Error, EvidenceError, Paused, ToolError, UnprovedWarning
from ._inspect import from_inspect
from ._marks import agent, backend, intervention, scorer, tool
from ._results import Result
from ._run import Run
from ._run import open as open
from ._study import Study
from ._types import Assignment, Call, Episode, Message, Prompt, Reply, Request, Task

# `open` is left out, so that `from sealrun import *` doesn't hide Python's own.
__all__ = [
    "Assignment",
    "Call",
    "Episode",
    "Error",
    "EvidenceError",
    "Message",
    "Paused",
    "Prompt",
    "Reply",
    "Request",
    "Result",
    "Run",
    "Study",
    "Task",
    "ToolError",
    "UnprovedWarning",
    "agent",
    "backend",
    "compare",
    "from_inspect",
    "import_logs",
    "import_table",
    "intervention",
    "scan",
    "scorer",
    "tool",
]
