"""How a function serves in each role: what it says of itself, what it is given, and how its result is written."""

import dataclasses
import inspect
import json
import math
import numbers
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ._arguments import Arguments, hints_of, task_parameters
from ._errors import Unusable
from ._marks import Role, mark_of
from ._targets import Method, RawTool
from ._types import Assignment, Call, Episode, Message, Prompt, Reply, Request, Task

# What an episode has made, by its class.
Objects = dict[Any, Any]


@dataclass
class Served:
    """A function in its role."""

    call: Callable[[dict[str, Any], Objects], Any]
    """Takes the executor's request. What it returns may have to be awaited."""
    write: Callable[[Any], str]
    keys: dict[str, Any] = field(default_factory=dict)
    """Defaults for its table in the study."""
    has_state: bool = False


def serve(role: Role, target: Any, given: Collection[str] | None) -> Served:
    """`given` are the keys that its table has, if they are known."""
    mark = mark_of(target)
    if mark.role not in (None, role):
        raise Unusable(f"it is marked with `@sealrun.{mark.role}`, and is used as a {role}")
    if not callable(target) and not isinstance(target, Method | RawTool):
        raise Unusable("it is not a function")
    if role == "tool":
        served = _tool(target)
    elif role == "scorer":
        served = _scorer(target, given is None or "metrics" in {*given, *mark.keys})
    else:
        read, write, keys = OTHERS[role]
        served = Served(lambda request, _: target(read(request)), write, dict(keys))
    if role != "tool":
        _require_one_parameter(target, role)
    served.keys |= mark.keys
    return served


def _require_one_parameter(function: Any, role: Role) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        kind = {"scorer": Episode, "intervention": Prompt, "backend": Request, "agent": Assignment}[role]
        raise Unusable(f"it must take one argument, a `sealrun.{kind.__name__}`") from None


def _task(request: dict[str, Any]) -> Task:
    return Task(**request["task"], workspace=_workspace(request))


def _workspace(request: dict[str, Any]) -> Path | None:
    return Path(request["workspace"]) if request["workspace"] else None


# ---- Tools


def _tool(target: Any) -> Served:
    if isinstance(target, RawTool):
        return Served(
            lambda request, objects: target.call(request["input"], request["task"]["id"], objects),
            _tool_text,
            dict(target.keys),
        )
    is_method = isinstance(target, Method)
    arguments = Arguments(target.function, target.takes_instance) if is_method else Arguments(target)
    of_task = task_parameters(target.owner) if is_method else []

    def call(request: dict[str, Any], objects: Objects) -> Any:
        task = _task(request)
        keywords = arguments.read(request["input"], task)
        if not is_method:
            return target(**keywords)
        if target.owner not in objects:
            objects[target.owner] = target.owner(**dict.fromkeys(of_task, task))
        return getattr(objects[target.owner], target.name)(**keywords)

    description = arguments.description or (target.description if is_method else "")
    keys = {"type": "command", "description": description, "parameters": arguments.schema()}
    return Served(call, _tool_text, keys, has_state=is_method)


def _tool_text(result: Any) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    if isinstance(result, numbers.Real) and not math.isfinite(float(result)):
        return str(result)
    return msgspec.json.encode(result, enc_hook=_plain, order="deterministic" if _is_set(result) else None).decode()


def _is_set(value: Any) -> bool:
    return isinstance(value, set | frozenset)


def _plain(value: Any) -> Any:
    """A NumPy value, a path or a model of Pydantic's, as JSON can hold it."""
    for method in ("tolist", "model_dump", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a {type(value).__name__} can't be written as JSON; return text, or plain lists and dicts")


# ---- Scorers


def _scorer(function: Any, names_metrics: bool) -> Served:
    keys: dict[str, Any] = {"type": "command"}
    try:
        returns = hints_of(function).get("return")
    except Unusable:
        returns = None
    kinds = [returns]
    if dataclasses.is_dataclass(returns) or typing.is_typeddict(returns):
        fields = typing.get_type_hints(returns)
        keys["metrics"], kinds = list(fields), list(fields.values())
    elif (typing.get_origin(returns) or returns) in (dict, Mapping) and not names_metrics:
        raise Unusable('it returns several scores, so it must name them, as in `metrics=["a", "b"]`')
    keys["binary"] = all(kind is bool for kind in kinds)
    return Served(lambda request, _: function(_episode(request)), _scores, keys)


def _episode(request: dict[str, Any]) -> Episode:
    given = json.loads(request["input"])
    names = ("task", "input", "target", "answer", "status", "labels", "state", "changed_files", "diff")
    messages = [_message(role, said) for message in given["trajectory"] for role, said in message.items()]
    return Episode(**{name: given[name] for name in names}, messages=messages, workspace=_workspace(request))


def _message(role: Any, said: dict[str, Any]) -> Message:
    return Message(role, said["content"], [Call(**call) for call in said.get("calls", [])], said.get("id"))


def _scores(result: Any) -> str:
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        result = dataclasses.asdict(result)
    return json.dumps(_numbers(result) if isinstance(result, Mapping) else _number(result, "the scorer returned"))


def _numbers(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: _number(value, f"the score `{name}` is") for name, value in scores.items()}


def _number(value: Any, subject: str) -> float:
    if hasattr(value, "__float__") and not isinstance(value, str) and math.isfinite(float(value)):
        return float(value)
    raise TypeError(f"{subject} {value!r:.100}, and a score must be a bool or a finite number")


# ---- Interventions, backends and agents


def _prompt(request: dict[str, Any]) -> Prompt:
    given = json.loads(request["input"])
    return Prompt(_task(request), given["system"], given["input"], given["settings"])


def _prompt_text(result: Any) -> str:
    if not isinstance(result, str):
        raise TypeError(f"the intervention returned {result!r:.100}, and must return text")
    return result


def _request(request: dict[str, Any]) -> Request:
    body = json.loads(request["input"])
    cap = body.get("max_tokens") or body["max_completion_tokens"]
    return Request(body["messages"], body.get("tools", []), cap, body.get("seed"), body)


def _completion(result: Any) -> str:
    if not isinstance(result, Reply):
        if not isinstance(result, Mapping) and not hasattr(result, "model_dump"):
            raise TypeError(f"the backend returned {result!r:.100}, and must return a `sealrun.Reply` with its usage")
        return json.dumps(result, default=_plain)
    if not all(isinstance(text, str) for text in [result.text, *(call.arguments for call in result.calls)]):
        raise TypeError("a reply's `text` and each call's `arguments` must be a `str`")
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in result.calls
    ]
    message = {"role": "assistant", "content": result.text} | ({"tool_calls": calls} if calls else {})
    reason = "length" if result.truncated else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": result.input_tokens, "completion_tokens": result.output_tokens}
    return json.dumps({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}, default=_plain)


def _assignment(request: dict[str, Any]) -> Assignment:
    variables = request["env"]
    return Assignment(
        task=_task(request),
        **json.loads(request["input"]),
        base_url=variables["OPENAI_BASE_URL"],
        anthropic_base_url=variables["ANTHROPIC_BASE_URL"],
        mcp_url=variables.get("AUDIT_MCP_URL"),
        api_key=variables["OPENAI_API_KEY"],
    )


def _report(result: Any) -> str:
    if result is None:
        return ""
    if isinstance(result, str | numbers.Real):
        return json.dumps({"answer": result}, default=_plain)
    if not isinstance(result, Mapping) or result.keys() - {"answer", "metrics"}:
        raise TypeError(f"the agent returned {result!r:.100}, and not its answer as text, or an `answer` and `metrics`")
    return json.dumps({**result, "metrics": _numbers(result.get("metrics", {}))}, default=_plain)


OTHERS: dict[Role, tuple[Callable[[dict[str, Any]], Any], Callable[[Any], str], dict[str, Any]]] = {
    "intervention": (_prompt, _prompt_text, {}),
    "backend": (_request, _completion, {"api": "custom"}),
    "agent": (_assignment, _report, {}),
}
