"""A study with Harbor tasks, a Python tool and a judge, in shards on a real Slurm."""

import json
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest
from conftest import audit, call, results

TOOL = '''
import sealrun


@sealrun.tool(stateless=True)
def record(number: int) -> str:
    """Look up a record."""
    return "42" if number % 3 else "41"
'''
TEST = "#!/bin/bash\nif grep -qsx 42 /app/answer; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n"
TASKS = range(1, 7)


def write_study(model):
    files = {"tools.py": TOOL}
    for n in TASKS:
        files[f"tasks/t{n}/task.toml"] = '[environment]\nnetwork_mode = "no-network"\n'
        files[f"tasks/t{n}/instruction.md"] = f"Write record {n} to /app/answer.\n"
        files[f"tasks/t{n}/environment/Dockerfile"] = "FROM localhost/sealrun-test\nWORKDIR /app\n"
        files[f"tasks/t{n}/tests/test.sh"] = TEST
        files[f"tasks/t{n}/solution/solve.sh"] = "#!/bin/bash\necho 42 >answer\n"
    study = {
        "tasks": {"harbor": "tasks"},
        "models": {"m": model, "grader": model | {"model": "grader", "agent": False}},
        "sandbox": {"engine": ["podman"]},
        "tools": {"record": {"python": "tools.py:record"}},
        "scorers": {"even": {"type": "judge", "model": "grader", "prompt": "Grade {{ answer }}"}},
    }
    files["study.json"] = json.dumps(study)
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def cells(run):
    rows = map(json.loads, audit(f"cells {run} --format jsonl").splitlines()[: len(TASKS)])
    return [[row[name] for name in ("task", "status", "reward", "even", "tool_calls")] for row in rows]


@pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="needs Slurm, and Podman with the tests' image")
def test_shards_with_one_requeued_merge_to_the_unsharded_result(server):
    stalled, requeued = threading.Event(), threading.Event()

    def reply(request):
        number = int(re.search(r"record (\d)", json.dumps(request["messages"]))[1])
        if request["model"] == "grader":
            return "verdict: incorrect" if number % 2 else "verdict: correct"
        told = results(request)
        if len(told) == 2 and number == 2 and not stalled.is_set():
            # Its container holds the answer by now.
            stalled.set()
            requeued.wait()
        steps = [call("record", number=number), call("bash", command=f"echo {told and told[0]} >answer")]
        return steps[len(told)] if len(told) < 2 else f"I wrote record {number}."

    server.reply = reply
    write_study(server.model)
    audit("submit slurm study.json --shards 3 --out run -- --partition=main --time=10")
    try:
        assert stalled.wait(300)
        job = json.loads(Path("run.shards/submission.json").read_text())["shards_job"]
        subprocess.run(["scontrol", "requeue", f"{job}_2"], check=True)
        audit("submit status run --wait")
    finally:
        requeued.set()
    assert Path("run.shards/2/run.jsonl").read_text().count('"kind":"run_started"') == 2

    audit("run study.json --out whole")
    expected = [[f"t{n}", "completed", int(n % 3 > 0), int(n % 2 == 0), 2] for n in TASKS]
    assert sorted(cells("run")) == sorted(cells("whole")) == expected
    analyses = [json.JSONDecoder().raw_decode(audit(f"analyze {run} --json"))[0] for run in ("run", "whole")]
    assert analyses[0]["summaries"] == analyses[1]["summaries"] != []
