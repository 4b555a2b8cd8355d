"""A task with a solver of its own, as a study's agent. Inspect runs each sample that the executor asks for."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from inspect_ai import Task
from inspect_ai._util.registry import registry_info
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample

from .._errors import Broken, Error
from .._loop import shared_loop
from .._marks import Mark
from .._targets import Adapter
from .._types import Assignment
from . import routing
from .evaluation import Evaluation
from .parts import digest, file_digests, identity, number_of, scorer_names, steps_of
from .plain import FEATURES, LIMITS

# The default of any study. A task that allows more gets that.
TOKENS = 16_384


def keys_of(
    task: Task,
    samples: Mapping[str, Sample],
    models: Mapping[str, Any],
    roles: Mapping[str, str],
    metrics: Sequence[str] | None,
) -> dict[str, Any]:
    if not all(isinstance(keys, Mapping) and not callable(keys.get("python")) for keys in models.values()):
        raise Error("the task has a solver of its own, which needs each model on a server, and not as a function")
    if unknown := set(roles.values()) - set(models):
        raise Error(f"`roles` names `{min(unknown)}`, which is not among `models`")
    tested = [
        name for name, keys in models.items() if keys.get("agent", len(models) == 1 or name not in roles.values())
    ]
    apis = {_api(models[name]) for name in tested}
    if len(apis) != 1:
        raise Error("the models under test must have one API, since Inspect speaks it; make a study for each")
    # Where other models are named, a scorer that asks for none of them is more likely a mistake than a wish.
    roles = roles or ({routing.SCORER_ROLE: tested[0]} if len(tested) == 1 else {})
    columns = [routing.column(name) for name in metrics or _declared_metrics(task)]
    role_apis = {role: _api(models[name]) for role, name in roles.items()}
    api = apis.pop()
    usual = "anthropic" if api == "anthropic" else "openai"
    providers = {keys.get("model", name): keys.get("provider", usual) for name, keys in models.items()}
    evaluation = Evaluation(task, (api, models[tested[0]].get("model", tested[0])), role_apis, providers)
    agent = Solver(task, samples, evaluation, columns)
    rows = [{"id": name, "input": _input(sample), "target": sample.target} for name, sample in samples.items()]
    return {
        "tasks": {"rows": rows},
        "models": {name: _model(keys, name in tested) for name, keys in models.items()},
        "limits": {"tokens": max(TOKENS, task.config.max_tokens or 0, task.token_limit or 0)},
        "agent": {"python": agent, "metrics": columns, "roles": roles},
    }


def _model(keys: Mapping[str, Any], is_tested: bool) -> dict[str, Any]:
    """As under Inspect, a request has the task's own seed or none."""
    return {"agent": is_tested, **({"send_seed": False} if _api(keys) == "openai-chat" else {}), **keys}


def _api(keys: Mapping[str, Any]) -> str:
    """The API that the study would speak to this model. Scripted replies are in the chat API."""
    api = keys.get("api", "anthropic" if keys.get("provider") == "anthropic" else "")
    return str(api) if api in ("anthropic", "openai-responses") else "openai-chat"


def _declared_metrics(task: Task) -> list[str]:
    """A scorer whose value is a dict declares its metrics by that dict's keys."""
    found: list[str] = []
    for name, scorer in zip(scorer_names(task), task.scorer or (), strict=True):
        declared = registry_info(scorer).metadata.get("metrics") or []
        tables = [declared] if isinstance(declared, Mapping) else [it for it in declared if isinstance(it, Mapping)]
        keys = [key for table in tables for key in table]
        if any("*" in key for key in keys):
            raise Error(f"the scorer `{name}` doesn't name its values; pass their keys as `metrics`")
        found += keys or [name]
    if len(set(found)) < len(found):
        raise Error("several scorers give values under one key; keep one of them, with `task_with`")
    return found


def _last_user_message(sample: Sample) -> Any:
    return None if isinstance(sample.input, str) else next((it for it in sample.input[::-1] if it.role == "user"), None)


def _input(sample: Sample) -> str:
    """The text that an arm can change. A sample may have none, if its solver writes the prompt."""
    message = _last_user_message(sample)
    text = sample.input if isinstance(sample.input, str) else message.text if message else ""
    return text if text.strip() else f"Sample {sample.id}"


class Solver(Adapter):
    def __init__(self, task: Task, samples: Mapping[str, Sample], evaluation: Evaluation, columns: list[str]) -> None:
        self.columns = columns
        self.samples = samples
        self.evaluation = evaluation
        parts = [*steps_of(task.setup), *steps_of(task.solver), *(task.scorer or ()), task.cleanup, task]
        settings = [getattr(task, name, None) for name in ("config", "version", *FEATURES.split(), *LIMITS.split())]
        settings.append(file_digests(task.sandbox and task.sandbox.config))
        self.code = [identity(parts), settings, [digest(sample) for sample in samples.values()]]
        self.__sealrun__ = Mark(name=task.name.replace(":", " "))

    async def __call__(self, assignment: Assignment) -> dict[str, Any]:
        running = asyncio.run_coroutine_threadsafe(
            self.evaluation.run(self.sample(assignment), assignment), shared_loop()
        )
        return _report(await asyncio.wrap_future(running), self.columns)

    def close(self) -> None:
        if self.evaluation.is_open():
            asyncio.run_coroutine_threadsafe(self.evaluation.close(), shared_loop()).result()

    def sample(self, assignment: Assignment) -> Sample:
        """With what the arm has made of its input and its system prompt."""
        from inspect_ai.model import ChatMessageSystem, ChatMessageUser

        sample = self.samples[assignment.task.id].model_copy(deep=True)
        if assignment.input != _input(sample):
            if message := _last_user_message(sample):
                message.text = assignment.input
            elif isinstance(sample.input, str) and sample.input.strip():
                sample.input = assignment.input
            else:
                raise Broken from ValueError("the arm changes the input, and the sample has none")
        if assignment.system:
            messages = [ChatMessageUser(content=sample.input)] if isinstance(sample.input, str) else sample.input
            sample.input = [ChatMessageSystem(content=assignment.system), *messages]
        return sample


def _report(sample: EvalSample, columns: list[str]) -> dict[str, Any]:
    if sample.error:
        raise RuntimeError(f"{sample.error.traceback}\n{sample.error.message}")
    metrics = {}
    for name, score in (sample.scores or {}).items():
        for key, value in score.value.items() if isinstance(score.value, Mapping) else [(name, score.value)]:
            column, number = routing.column(key), number_of(value)
            if column in metrics and column in columns:
                raise ValueError(f"several scorers give a value under the key `{key}`; keep one, with `task_with`")
            if number is None and column in columns:
                raise ValueError(
                    f"the task's scorer `{name}` gave {value!r:.40}, which is no score; an `analysis` with a `missing` "
                    f"rule can do without the cell. Its explanation: {score.explanation!r:.2000}"
                )
            if number is not None:
                metrics[column] = number
    return {"answer": sample.output.completion, "metrics": metrics}
