"""Inspect's tasks give the same scores here as under Inspect, on the same scripted replies."""

import hashlib
import json
import time
from pathlib import Path

import inspect_ai
import pytest
import sealrun
from conftest import after, call, column, plain_audit, results
from inspect_ai import Epochs, Task
from inspect_ai.approval import ApprovalPolicy, auto_approver
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import Score, answer, choice, includes, match, mean, model_graded_qa, scorer, value_to_float
from inspect_ai.solver import generate, multiple_choice, prompt_template, solver, system_message, use_tools
from inspect_ai.solver._task_state import sample_state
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


def test_each_model_under_test_is_called_by_its_own_name(server):
    @solver
    def introduce():
        async def solve(state, generate):
            state.user_prompt.text = f"{state.model} {get_model().name}"
            return await generate(state)

        return solve

    server.reply = lambda request: request["messages"][-1]["content"]
    models = {"a": server.model, "b": server.model | {"model": "other", "provider": "vllm"}}
    task = Task([Sample("?", target="openai/m m")], solver=introduce(), scorer=includes())
    assert column(sealrun.from_inspect(task, models=models).run("run"), "includes") == [1, 0]
    assert {server.reply(request) for request in server.seen} == {"openai/m m", "vllm/other other"}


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


def test_a_solvers_own_seeds_reach_the_server_and_its_time_limit_drops_a_late_reply(server):
    @solver
    def vote():
        async def solve(state, generate):
            for seed in (1, 2):
                state = await generate(state, seed=seed)
            return state

        return solve

    server.reply = lambda request: "no" if request["seed"] == 1 else time.sleep(3) or "42"
    task = Task([Sample("?", target="42")], solver=vote(), scorer=includes(), time_limit=2)
    assert column(sealrun.from_inspect(task, models={"m": server.model}).run("run"), "includes") == [0]
    assert [request["seed"] for request in server.seen] == [1, 2]


def test_a_role_keeps_its_config_and_a_mistyped_one_is_not_passed_over(server):
    config = GenerateConfig(system_message="Be strict.")
    grader = get_model("openai-api/other/big", config=config, base_url=server.url, api_key="none", memoize=False)
    task = inspect_ai.task_with(graded(), model_roles={"grader": grader})
    models = {"m": server.model, "judge": server.model | {"model": "j"}}
    server.reply = lambda request: "GRADE: C"
    sealrun.from_inspect(task, models=models, roles={"grader": "judge"}).run("run", limit=1)
    assert server.seen[-1]["messages"][0]["content"] == "Be strict."
    with pytest.raises(sealrun.Paused, match="asks the model under test to grade"):
        sealrun.from_inspect(graded(), models=models, roles={"gardener": "judge"}).run("other", limit=1)


def test_the_plan_covers_a_samples_files_an_approver_and_a_graders_config(server):
    def plan(text="a", decision="approve", system="Be kind."):
        Path("file").write_text(text)
        config = GenerateConfig(system_message=system)
        grader = get_model("openai-api/other/big", config=config, base_url=server.url, api_key="none", memoize=False)
        samples = [Sample("?", files={"f": str(Path("file").absolute())})]
        approval = [ApprovalPolicy(auto_approver(decision), "*")]
        task = Task(samples, scorer=model_graded_qa(model=grader), approval=approval, sandbox="local")
        Path("plan.json").unlink(missing_ok=True)
        return sealrun.from_inspect(task, models={"m": server.model}).register("plan.json")

    assert plan() == plan()
    assert len({plan(), plan(text="b"), plan(decision="reject"), plan(system="Be strict.")}) == 4


def test_the_built_in_agent_gives_a_tool_its_sample_and_a_scorer_no_reasoning(server):
    @tool
    def secret():
        async def execute():
            """Tell it."""
            return sample_state().metadata["secret"]

        return execute

    samples = [Sample("?", target="42", metadata={"secret": text}) for text in ("42", "So. <think>42</think>It is 7")]
    server.reply = after(call("secret"))
    run = same_scores(
        server, lambda: Task(samples, solver=[use_tools(secret()), generate()], scorer=includes()), "includes"
    )
    assert not is_observed(run)


def test_another_reducer_than_the_mean_is_refused(server):
    with pytest.raises(sealrun.Error, match="joins its epochs"):
        sealrun.from_inspect(inspect_ai.task_with(choices(), epochs=Epochs(3, "max")), models={"m": server.model})


def test_inspects_log_is_imported(server):
    server.reply = by_hash("ANSWER: A", "ANSWER: B")
    theirs = under_inspect(server, choices())
    run = sealrun.import_logs("inspect", "logs", out="run")
    assert sum(column(run, "choice")) == sum(scores["choice"] == "C" for scores in theirs.values())
