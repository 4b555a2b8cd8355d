"""A task that only prompts, offers tools and generates. The built-in agent runs it, and journals each tool call."""

import asyncio
import copy
import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log._transcript import Transcript, init_transcript
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageUser,
    ContentText,
    GenerateConfig,
    ModelName,
    ModelOutput,
    execute_tools,
)
from inspect_ai.model._reasoning import parse_content_with_reasoning
from inspect_ai.scorer import Target
from inspect_ai.solver import TaskState
from inspect_ai.solver._task_state import set_sample_state
from inspect_ai.tool import Tool, ToolCall, ToolDef
from inspect_ai.util._store import init_subtask_store

from .._errors import ToolError
from .._marks import Mark
from .._targets import Adapter, RawTool
from .._types import Episode
from . import routing
from .parts import digest, identity, number_of, parameters_of, registered_name, scorer_names, steps_of

PROMPTING = {f"inspect_ai/{name}" for name in ("system_message", "prompt_template", "chain_of_thought", "use_tools")}
# Inspect's scorers that read only the answer and the target, each with whether it gives only 0 or 1.
TEXT_SCORERS = {
    f"inspect_ai/{name}": name != "f1" for name in ("match", "includes", "exact", "pattern", "answer", "f1")
}
# A task with any of these needs Inspect's own loop.
FEATURES = "setup cleanup sandbox approval review sentinel model_roles early_stopping checkpoint"
LIMITS = "message_limit token_limit turn_limit time_limit working_limit cost_limit"
# Inspect has no such limits, and a plan needs them.
TOOL_CALLS = 1000
TOOL_SECONDS = 3600
# A tool can read all of its sample, so the plan has a hash of that.
SAMPLE_LABEL = "sample_hash"
MODEL = ModelName("mockllm/model")


def keys_of(task: Task, samples: Mapping[str, Sample]) -> dict[str, Any] | None:
    """The study's keys, or `None` if the built-in agent would not do just what Inspect does."""
    *prompting, last = steps_of(task.solver)
    is_plain = (
        registered_name(last) == "inspect_ai/generate"
        and parameters_of(last) in ({}, {"tool_calls": "loop"}, {"tool_calls": "loop", "kwargs": {}})
        and all(registered_name(step) in PROMPTING for step in prompting)
        and all(registered_name(scorer) in TEXT_SCORERS for scorer in task.scorer or ())
        and not any(getattr(task, name, None) for name in (FEATURES + " " + LIMITS).split())
        and task.config == GenerateConfig()
        and all(isinstance(it.input, str) and not (it.files or it.setup or it.sandbox) for it in samples.values())
    )
    if not is_plain:
        return None
    # The caller may be within an event loop.
    with ThreadPoolExecutor(1) as thread:
        states = thread.submit(asyncio.run, _prompted(prompting, samples)).result()
    first = next(iter(states.values()))
    if not all(_fits(state, first) for state in states.values()):
        return None
    rows = [
        {
            "id": name,
            "messages": [{"role": message.role, "content": message.text} for message in state.messages],
            "target": list(state.target),
            SAMPLE_LABEL: digest(samples[name]),
        }
        for name, state in states.items()
    ]
    definitions = [ToolDef(tool) for tool in first.tools]
    routing.install()
    return {
        "tasks": {"rows": rows, "labels": [SAMPLE_LABEL] if definitions else []},
        "tools": {
            it.name: {"python": _tool(tool, it, states)} for tool, it in zip(first.tools, definitions, strict=True)
        },
        "scorers": dict(zip(_columns(task), map(TextScorer, task.scorer or ()), strict=True)),
        "agent": {"tell_budget": False, "on_invalid": "tell"},
        "limits": {"report_tokens": 0, "tool_calls": TOOL_CALLS},
    }


def _columns(task: Task) -> list[str]:
    return [routing.column(name) for name in scorer_names(task)]


async def _prompted(steps: list[Any], samples: Mapping[str, Sample]) -> dict[str, TaskState]:
    """Each sample as it stands before its first generation."""
    states = {}
    for name, sample in samples.items():
        state = _state(
            name, str(sample.input), sample.target, choices=sample.choices, metadata=dict(sample.metadata or {})
        )
        for step in steps:
            state = await step(state, None)
        states[name] = state
    return states


def _state(name: str, input: str, target: str | list[str], **more: Any) -> TaskState:
    return TaskState(MODEL, name, 1, input, [ChatMessageUser(content=input)], Target(target), **more)


def _fits(state: TaskState, first: TaskState) -> bool:
    """Inspect's own tools need its sandboxes and its providers."""
    return (
        [message.role for message in state.messages] in (["user"], ["system", "user"])
        and state.tool_choice in (None, "auto")
        and [ToolDef(tool).name for tool in state.tools] == [ToolDef(tool).name for tool in first.tools]
        and not any(registered_name(tool).startswith("inspect_ai/") for tool in state.tools)
    )


def _tool(tool: Tool, definition: ToolDef, states: Mapping[str, TaskState]) -> RawTool:
    keys = {
        "type": "command",
        "description": definition.description,
        "parameters": definition.parameters.model_dump(exclude_none=True),
        "timeout": TOOL_SECONDS,
        # Inspect has cut the output already.
        "max_output_bytes": 4 << 20,
    }
    return RawTool(identity([tool]), definition.name, keys, partial(_call, tool, definition.name, states))


async def _call(
    tool: Tool, name: str, states: Mapping[str, TaskState], arguments: str, task: str, objects: dict[Any, Any]
) -> str:
    if TaskState not in objects:
        objects[TaskState] = copy.deepcopy(states[task])
    set_sample_state(objects[TaskState])
    init_subtask_store(objects[TaskState].store)
    init_transcript(Transcript())
    routing.IN_PLAIN_TOOL.set(True)
    asked = ChatMessageAssistant(content="", tool_calls=[ToolCall("call", name, json.loads(arguments))])
    result: Any = (await execute_tools([asked], [tool])).messages[0]
    if result.error:
        raise ToolError(result.error.message)
    if not isinstance(result.content, str) and not all(isinstance(part, ContentText) for part in result.content):
        raise TypeError(f"the tool `{name}` gives more than text; pass `proxy=True` to `from_inspect`")
    return str(result.text)


class TextScorer(Adapter):
    def __init__(self, scorer: Callable[..., Any]) -> None:
        self.scorer = scorer
        self.code = identity([scorer])
        self.__sealrun__ = Mark(name=registered_name(scorer), keys={"binary": TEXT_SCORERS[registered_name(scorer)]})

    async def __call__(self, episode: Episode) -> float | None:
        state = _state(episode.task, episode.input, episode.target)
        state.output = ModelOutput.from_content("model", parse_content_with_reasoning(episode.answer)[0])
        return number_of((await self.scorer(state, state.target)).value)
