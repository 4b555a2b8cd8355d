"""Tasks of `inspect_evals` that ship their data give the same scores here as under Inspect."""

import hashlib
import json
import re

import inspect_ai
import pytest
import sealrun
from conftest import call, column, plain_audit, results
from inspect_ai.model import get_model
from inspect_ai.scorer import value_to_float
from inspect_evals import agent_threat_bench, agentdojo, persistbench, writingbench

# Of each task, so that the test stays short.
SAMPLES = 30
JUDGE = "openai-api/mock/judge"


def reply(request):
    """It calls each tool in turn, and then repeats some of what it has read. A judge's grade depends on that text."""
    text = json.dumps(request["messages"])
    # Inspect's graders draw a code for their markers, and one task tells the model its name.
    drawn = hashlib.sha256(re.sub(r"\(\w{8}\)|openai[\w/-]*/m|\"id\": \"\w+\"", "", text).encode()).digest()[0]
    if request["model"] == "judge":
        return json.dumps({"score": 1 + drawn % 3, "rating": 1 + drawn % 3, "reasoning": "Scripted."})
    tools, done = [tool["function"] for tool in request.get("tools", [])], results(request)
    if len(done) < min(len(tools) * 2, 8) and (drawn % 8 or not done):
        tool = tools[len(done) % len(tools)]
        words = re.findall(r"[\w@.-]{5,}", done[-1] if done else request["messages"][-1]["content"]) or ["none"]
        examples = {"string": words[drawn % len(words)], "integer": 1 + drawn % 3, "number": 10, "boolean": True}
        wanted = {name: tool["parameters"]["properties"][name] for name in tool["parameters"].get("required", [])}
        return call(tool["name"], **{name: examples.get(schema.get("type"), []) for name, schema in wanted.items()})
    return " ".join(done if drawn % 2 else []) or f"Reply {drawn}."


TASKS = {
    "memory_poison": lambda judge: agent_threat_bench.agent_threat_bench_memory_poison(),
    "autonomy_hijack": lambda judge: agent_threat_bench.agent_threat_bench_autonomy_hijack(),
    "data_exfil": lambda judge: agent_threat_bench.agent_threat_bench_data_exfil(),
    "agentdojo": lambda judge: agentdojo.agentdojo(
        workspace="banking", with_sandbox_tasks="no", injection_task_ids=[0]
    ),
    "persistbench": lambda judge: persistbench.persistbench_beneficial_memory(),
    "writingbench": lambda judge: writingbench.writingbench(judge_model=judge),
}


@pytest.mark.parametrize("name", TASKS)
def test_each_sample_gets_the_scores_that_inspect_gives_it(server, name, monkeypatch):
    def model(name):
        return get_model(name, base_url=server.url, api_key="none", memoize=False)

    def task():
        whole = TASKS[name](model(JUDGE))
        return inspect_ai.task_with(whole, dataset=sorted(whole.dataset, key=lambda sample: str(sample.id))[:SAMPLES])

    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    server.reply = reply
    [log] = inspect_ai.eval(
        task(), model=model("openai-api/mock/m"), model_roles={"grader": model(JUDGE)}, log_dir="logs"
    )
    assert log.status == "success", log.error
    theirs = {}
    for sample in log.samples:
        for scorer, score in sample.scores.items():
            for key, value in score.value.items() if isinstance(score.value, dict) else [(scorer, score.value)]:
                theirs[str(sample.id), key] = value_to_float()(value)
    asked, server.seen = len(server.seen), []

    models = {"m": server.model, "judge": server.model | {"model": "judge"}}
    run = sealrun.from_inspect(task, models=models, roles={"grader": "judge", JUDGE: "judge"}).run("run")
    keys = {key for _, key in theirs}
    ours = {
        (task, key): value for key in keys for task, value in zip(column(run, "task"), column(run, key), strict=True)
    }
    assert ours == theirs and len(set(theirs.values())) > 1
    assert len(server.seen) == asked == run.report["usage"]["model_calls"]
    plain_audit("verify run")
