"""The main workload in Inspect AI and in margin-arena. Each command prints its figures on one line."""

import os
import statistics
import subprocess
import sys
import time
from hashlib import sha256
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import Tool, tool


@tool
def lookup() -> Tool:
    async def execute(key: str) -> str:
        """Look up a record.

        Args:
            key: Record key.
        """
        return "".join(sha256(f"{key}:{n}".encode()).hexdigest() for n in range(16))

    return execute


def samples(episodes: int, turns: int) -> list[Sample]:
    inputs = (f"id={n} turns={turns} Look up records, then answer." for n in range(1, episodes + 1))
    return [Sample(id=n, input=text, target="42") for n, text in enumerate(inputs, 1)]


@task
def workload(episodes: int, turns: int) -> Task:
    return Task(dataset=samples(episodes, turns), solver=[use_tools(lookup()), generate()], scorer=includes())


def inspect(url: str, episodes: str, turns: str, at_once: str) -> None:
    """Wall and CPU seconds, peak MiB, and the log's bytes, for the whole `inspect eval` command."""
    here, work = Path(__file__), Path.cwd()
    command = [str(Path(sys.executable).with_name("inspect")), "eval", here.name, "--model", "openai-api/mock/a"]
    command += ["-T", f"episodes={episodes}", "-T", f"turns={turns}", "--max-connections", at_once]
    command += ["--log-dir", str(work / "logs"), "--display", "none"]
    settings = {"MOCK_BASE_URL": url, "MOCK_API_KEY": "unused", "XDG_DATA_HOME": str(work), "XDG_CACHE_HOME": str(work)}
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=here.parent, env=os.environ | settings, stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - began
    assert status == 0
    (log,) = (work / "logs").glob("*.eval")
    print(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, log.stat().st_size)


def margin(turns: int) -> None:
    """Seconds for each generation to check the chain of an episode that margin-arena has run on scripted replies."""
    from margin_arena import Arena, Limits
    from margin_arena.backend import ScriptedBackend
    from margin_arena.evidence import read_journal

    calls = [{"name": "lookup", "arguments": {"key": f"1-{n}"}, "tokens": 20} for n in range(turns - 1)]
    arena = Arena(ScriptedBackend([*calls, {"final": "It is 42."}]), Limits(tool_calls=turns))
    arena.evaluate(arena.task(samples(1, turns), tools=[lookup()], scorer=includes()), out="margin")
    (journal,), times = Path("margin").glob("sample_*/events.jsonl"), []
    for _ in range(5):
        began = time.perf_counter()
        events = read_journal(journal)
        times.append(time.perf_counter() - began)
        assert sum(event["kind"] == "generation_end" for event in events) == turns
    print(statistics.median(times) / turns)


if __name__ == "__main__":
    inspect(*sys.argv[2:]) if sys.argv[1] == "inspect" else margin(int(sys.argv[2]))
