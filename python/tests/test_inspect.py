"""Inspect's tasks give the same scores here as under Inspect, on the same scripted replies."""

import hashlib
import json

import inspect_ai
import pytest
import sealrun
from conftest import after, call, column, plain_audit, results
from inspect_ai import Epochs, Task
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, answer, choice, includes, match, mean, model_graded_qa, scorer, value_to_float
from inspect_ai.solver import generate, multiple_choice, prompt_template, solver, system_message, use_tools
from inspect_ai.tool import ToolError, tool
from inspect_ai.util import store


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setenv("INSPECT_DISPLAY", "none")


def under_inspect(server, task):
    model = get_model("openai-api/mock/m", base_url=server.url, api_key="none", memoize=False)
    [log] = inspect_ai.eval(task, model=model, log_dir="logs", display="none")
    assert log.status == "success", log.error
    return {str(it.id): {name: score.value for name, score in it.scores.items()} for it in log.samples}


def same_scores(server, make, name, ours=None, **keys):
    theirs = {task: value_to_float()(scores[name]) for task, scores in under_inspect(server, make()).items()}
    asked, server.seen = len(server.seen), []
    run = sealrun.from_inspect(make, models={"m": server.model}, **keys).run()
    assert dict(zip(column(run, "task"), column(run, ours or name), strict=True)) == theirs
    assert len(set(theirs.values())) > 1
    assert len(server.seen) == asked == run.report["usage"]["model_calls"]
    plain_audit(f"verify {run.path}")
    return run


def is_observed(run):
    return any("outside program" in stamp for stamp in run.stamps)


@tool
def add():
    async def execute(amount: int):
        """Add to the total.

        Args:
            amount: How much.
        """
        if amount < 0:
            raise ToolError("too small")
        store().set("total", store().get("total", 0) + amount)
        return store().get("total")

    return execute


def totals():
    samples = [Sample(f"Question {n}", target=str(41 + n % 2), metadata={"tone": "kind"}) for n in range(8)]
    steps = [system_message("Be {tone}."), prompt_template("Q: {prompt}"), use_tools(add()), generate()]
    return Task(samples, solver=steps, scorer=[includes(), match(numeric=True)])


@pytest.mark.parametrize("proxy", [False, True])
def test_a_task_with_tools_has_the_same_prompts_results_and_scores(server, proxy):
    server.reply = after(call("add", amount=40), call("add", amount=-1), call("add", amount=2))
    run = same_scores(server, totals, "match", proxy=proxy)
    last = max(server.seen, key=lambda request: len(request["messages"]))
    assert last["messages"][0]["content"] == "Be kind." and last["messages"][1]["content"].startswith("Q: Question")
    assert results(last) == ["40", "Error: too small", "42"]
    assert is_observed(run) == proxy and (proxy or column(run, "tool_calls") == [3] * 8)


def test_a_scorer_named_as_a_column_gets_another_name(server):
    server.reply = lambda request: "ANSWER: yes"
    samples = [Sample("?", target=word) for word in ("yes", "no")]
    same_scores(server, lambda: Task(samples, scorer=answer("word")), "answer", ours="answer_score")


def choices():
    samples = [Sample(f"Question {n}", choices=["x", "y"], target="AB"[n % 2], id=f"q{n}") for n in range(12)]
    return Task(samples, solver=multiple_choice(), scorer=choice())


def by_hash(*replies):
    return lambda request: replies[hashlib.sha256(json.dumps(request["messages"]).encode()).digest()[0] % len(replies)]


def test_a_task_with_its_own_solver_runs_behind_the_proxy(server):
    server.reply = by_hash("ANSWER: A", "ANSWER: B")
    assert is_observed(same_scores(server, choices, "choice"))


def test_it_resumes_has_arms_and_epochs_and_speaks_anthropics_api(server):
    def study(api):
        arms = {"plain": {"baseline": True}, "hint": {"append_input": " Pick B."}}
        task = inspect_ai.task_with(choices(), epochs=2)
        model = server.model | {"api": api, "base_url": server.url}
        return sealrun.from_inspect(task, models={"m": model}, arms=arms)

    server.reply = lambda request: "ANSWER: B" if "Pick B." in json.dumps(request) else "ANSWER: A"
    for api in ("openai-chat", "anthropic"):
        study(api).run(api, limit=2, stop_after=1)
        assert column(study(api).run(api, resume=True), "choice") == [1, 1, 0, 0, 0, 0, 1, 1]


def graded(**keys):
    return Task([Sample(f"Question {n}", target="42") for n in range(8)], scorer=model_graded_qa(**keys))


def test_a_graders_calls_are_metered_apart_from_the_agents(server):
    def reply(request):
        text = json.dumps(request)
        return "42" if "GRADE" not in text else "GRADE: I" if "Question 3" in text else "GRADE: C"

    server.reply = reply
    run = same_scores(server, graded, "model_graded_qa", limits={"model_calls": 1})
    assert column(run, "role_output_tokens") == [5] * 8 and column(run, "status") == ["completed"] * 8


def test_a_model_that_would_go_around_the_proxy_is_refused_until_it_has_a_role(server):
    def task():
        return graded(model=get_model("openai-api/other/big", base_url=server.url, api_key="none", memoize=False))

    server.reply = lambda request: "GRADE: C"
    with pytest.raises(sealrun.Paused, match="would not be metered") as paused:
        sealrun.from_inspect(task, models={"m": server.model}).run("refused", limit=1)
    assert [request["model"] for request in server.seen] == ["m"]
    assert column(sealrun.Run(paused.value.path), "model_graded_qa") == [None]

    models = {"m": server.model, "judge": server.model | {"model": "j"}}
    run = sealrun.from_inspect(task, models=models, roles={"openai-api/other/big": "judge"}).run("run", limit=1)
    assert column(run, "model_graded_qa") == [1] and server.seen[-1]["model"] == "j"


@solver
def twice():
    async def solve(state, generate):
        return await generate(await generate(state))

    return solve


def test_at_a_limit_of_the_studys_the_sample_is_scored_as_it_stands(server):
    task = Task([Sample("?", target="42")], solver=twice(), scorer=includes())
    run = sealrun.from_inspect(task, models={"m": server.model}, limits={"model_calls": 1}).run("run")
    assert column(run, "status") == ["tokens_exhausted"] and column(run, "includes") == [1]


@pytest.mark.parametrize("value", ["maybe", float("nan"), ZeroDivisionError()])
def test_a_value_that_is_no_number_and_a_scorers_exception_give_no_score(server, value):
    @scorer(metrics=[mean()])
    def odd():
        async def score(state, target):
            if isinstance(value, Exception):
                raise value
            return Score(value=value)

        return score

    with pytest.raises(sealrun.Paused):
        sealrun.from_inspect(Task([Sample("?")], scorer=odd()), models={"m": server.model}).run("run")
    assert column(sealrun.Run("run"), "odd") == [None] and len(server.seen) == 1


def test_another_reducer_than_the_mean_is_refused(server):
    with pytest.raises(sealrun.Error, match="joins its epochs"):
        sealrun.from_inspect(inspect_ai.task_with(choices(), epochs=Epochs(3, "max")), models={"m": server.model})


def test_inspects_log_is_imported(server):
    server.reply = by_hash("ANSWER: A", "ANSWER: B")
    theirs = under_inspect(server, choices())
    run = sealrun.import_logs("inspect", "logs", out="run")
    assert sum(column(run, "choice")) == sum(scores["choice"] == "C" for scores in theirs.values())
