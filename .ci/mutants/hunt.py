"""Runs the tests against each mutant, and fails if one survives without a reason in `survivors.toml`.

Each test is first run alone, to see which mutants it reaches. A mutant then meets the likeliest of those for a moment.
Most are caught so. The rest meet every test that reaches them, all switched on together, which takes far fewer runs.
What has been caught is kept in WORK/caught.json and not tried again, so a run can be stopped and taken up later.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
import tomllib
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weave import Mutant, listed, weave

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
# These need a model, data from outside, a sandbox or a browser of their own, or many seconds.
LEFT_OUT = (
    "(browser|live|shared|reference|examples|sandboxed|view|harbor_tasks|lasting|spread|simulation)::"
    "|harnesses::(?!an_mcp)|hundred_kills|tamper_t|one_requeued"
)
# A mutant may write anywhere, never end, or take all the memory.
JAIL = """bwrap --ro-bind / / --dev /dev --proc /proc --perms 1777 --tmpfs /tmp --unshare-net --unshare-pid
    --die-with-parent prlimit --data=4000000000 --fsize=2000000000000"""


@dataclass
class Test:
    program: str
    name: str
    seconds: float
    reached: list[int]


def run(test: Test, tree: Path, timeout: float, binds: tuple[str, ...] = (), **variables: str) -> str:
    jail = JAIL.split()
    command = [*jail[:-3], *binds, *jail[-3:], test.program, "--exact", "--include-ignored", test.name]
    try:
        quiet = subprocess.DEVNULL
        done = subprocess.run(
            command, cwd=tree, env=os.environ | variables, stdout=quiet, stderr=quiet, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return "timeout"
    return "failed" if done.returncode else "passed"


def build(work: Path, mutants: list[Mutant], unviable: set[str]) -> list[Test]:
    """Gives the tests that pass with no mutant on."""
    source, tree = work / "source", work / "tree"
    copy = "git ls-files -co --exclude-standard -z | tar --null -T - --ignore-failed-read -c | tar -x -C"
    for folder in (source, tree):
        subprocess.run(["sh", "-c", f'rm -rf "$0" && mkdir "$0" && {copy} "$0"', folder], cwd=PROJECT, check=True)
    weave(source, tree, mutants, unviable)
    command = ["cargo", "test", "-q", "--lib", "--test", "it", "--no-run", "--message-format=json"]
    built = map(json.loads, subprocess.run(command, cwd=tree, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    tests = []
    for program in [it["executable"] for it in built if it.get("executable") and it["profile"]["test"]]:
        names = subprocess.check_output([program, "--list", "--format=terse"], text=True).replace(": test", "").split()
        tests += [Test(program, name, 0, []) for name in names if not re.search(LEFT_OUT, name)]
    return tests


def trace(test: Test, work: Path) -> Test:
    with tempfile.NamedTemporaryFile("r", dir=work) as file:
        began = time.monotonic()
        result = run(test, work / "tree", 20, ("--bind", file.name, file.name), MUTANTS_REACHED=file.name)
        if result != "passed":
            print(f"left out, since it {result} with no mutant on: {test.name}", flush=True)
        reached = sorted(set(map(int, file))) if result == "passed" else []
    return Test(test.program, test.name, time.monotonic() - began, reached)


class Hunt:
    def __init__(self, tree: Path, mutants: list[Mutant], tests: list[Test], caught: dict[str, str]) -> None:
        self.tree, self.mutants, self.caught = tree, mutants, caught
        self.reaching: dict[int, list[Test]] = defaultdict(list)
        for test in tests:
            for number in test.reached:
                self.reaching[number].append(test)

    def likeliest(self, mutant: Mutant) -> list[Test]:
        """First come the quick tests that reach seldom-run code near the mutant, or that caught others there."""
        weight: dict[str, float] = defaultdict(lambda: 0.01)
        for other in (it for it in self.mutants if it.file == mutant.file):
            nearness = 1 if other.function == mutant.function else 0.1
            weight[self.caught.get(other.name, "")] += nearness
            for test in self.reaching[other.number]:
                weight[test.name] += nearness / len(self.reaching[other.number])
        return sorted(self.reaching[mutant.number], key=lambda test: (test.seconds + 0.1) / weight[test.name])

    def result(self, test: Test, on: list[Mutant]) -> str:
        numbers = {mutant.number for mutant in on}
        switches = "".join("01"[n in numbers] for n in range(len(self.mutants)))
        return run(test, self.tree, 4 * test.seconds + 4, MUTANTS=switches)

    def catches(self, test: Test, mutant: Mutant) -> bool:
        result = self.result(test, [mutant])
        # A slow test waits for something, and a busy machine can fail it. So it must fail again.
        if result == "failed" and test.seconds > 1:
            result = self.result(test, [mutant])
        if result != "passed":
            self.caught[mutant.name] = test.name + (" (timeout)" if result == "timeout" else "")
        return result != "passed"

    def chase(self, mutant: Mutant, budget: float) -> None:
        """Tries one mutant on its likeliest tests, for so many seconds."""
        for test in self.likeliest(mutant):
            if budget <= 0 or self.catches(test, mutant):
                return
            budget -= test.seconds

    def sweep(self, test: Test, suspects: list[Mutant], is_failing: bool = False) -> bool:
        """Tries many mutants at once on one test, and halves them until each that fails it is alone.

        Gives whether the test failed. `is_failing` says that it will, since the other half of a failing group passed.
        """
        left = [it for it in suspects if it.name not in self.caught]
        if len(left) <= 1:
            return any(self.catches(test, it) for it in left) or len(left) < len(suspects)
        if not (is_failing and left == suspects) and self.result(test, left) == "passed":
            return len(left) < len(suspects)
        half = len(left) // 2
        self.sweep(test, left[half:], not self.sweep(test, left[:half]))
        return True


def load(path: Path, default: Any) -> Any:
    return json.loads(path.read_text()) if path.exists() else default


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--shard", default="0/1", help="I/N, from 0")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=1.0, help="of tests for one mutant alone")
    parser.add_argument("--tests", default="", help="try only the tests whose names match this pattern")
    parser.add_argument("--mutants", default="", help="and only on the mutants whose names match this one")
    parser.add_argument("--built", action="store_true", help="use the source and the build of the last run")
    given = parser.parse_args()
    work, (shard, shards) = given.work, map(int, given.shard.split("/"))
    unviable, caught = set(load(work / "unviable.json", [])), load(work / "caught.json", {})
    mutants, reasons = (
        listed(work / "source" if given.built else PROJECT),
        tomllib.loads((HERE / "survivors.toml").read_text()).get("group", []),
    )
    excused = {name for group in reasons for name in group["mutants"]}
    with ThreadPoolExecutor(given.jobs) as pool:
        if not given.built:
            tests = [test for test in build(work, mutants, unviable) if re.search(given.tests, test.name)]
            (work / "unviable.json").write_text(json.dumps(sorted(unviable), indent=0))
            (work / "tests.json").write_text(
                json.dumps([vars(it) for it in pool.map(lambda it: trace(it, work), tests)])
            )
        tests = [Test(**it) for it in load(work / "tests.json", []) if re.search(given.tests, it["name"])]
        hunt = Hunt(work / "tree", mutants, tests, caught)
        left = [it for it in mutants[shard::shards] if it.name not in unviable | excused and it.name not in caught]
        left = [it for it in left if re.search(given.mutants, it.name)]
        # Neighbours often fail a test only together, as when each spoils one of two checks for the same thing.
        random.Random(0).shuffle(left)
        jobs: list[Future[Any]] = [pool.submit(hunt.chase, it, given.seconds) for it in left]
        for test in sorted(tests, key=lambda test: test.seconds):
            jobs.append(pool.submit(hunt.sweep, test, [it for it in left if it.number in test.reached]))
        for job in jobs:
            job.result()
            (work / "caught.json").write_text(json.dumps(dict(caught), indent=0))
    counts: Counter[str] = Counter()
    for it in mutants[shard::shards]:
        fates = {"unviable": it.name in unviable, "with a reason": it.name in excused, "missed": it.name not in caught}
        fate = next((fate for fate, holds in fates.items() if holds), "")
        counts[fate or ("timed out" if caught[it.name].endswith("(timeout)") else "caught")] += 1
        if fate == "missed":
            print(f"missed at line {it.line} by {len(hunt.reaching[it.number])} tests: {it.name}")
    stale = excused - {it.name for it in mutants}
    print(*(f"no such mutant: {name}\n" for name in sorted(stale)), sep="", end="")
    print(f"{counts.total()} mutants: " + ", ".join(f"{n} {fate}" for fate, n in counts.most_common()))
    return int(bool(counts["missed"] or stale))


if __name__ == "__main__":
    raise SystemExit(main())
