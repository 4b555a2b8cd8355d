"""What your functions are given, and what a backend returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Task:
    """The task of the episode that calls a tool. A parameter of this type gets it, and is hidden from the model."""

    id: str
    input: str
    labels: Mapping[str, Any]
    """The task's fields that the study lists under `labels`."""
    seed: int
    workspace: Path | None
    """The episode's folder, if the study has a workspace."""


@dataclass(frozen=True)
class Call:
    """A call to a tool, as the model wrote it."""

    name: str
    arguments: str
    """JSON text, which may be broken."""
    id: str = ""


@dataclass(frozen=True)
class Message:
    """One step of an episode."""

    role: Literal["user", "assistant", "tool"]
    content: str
    calls: Sequence[Call] = ()
    call_id: str | None = None
    """The call that a tool's message answers."""


@dataclass(frozen=True)
class Episode:
    """What a scorer is given. Nothing in it names the model or the arm."""

    task: str
    """The task's id."""
    input: str
    """The task's input, as no arm has changed it."""
    target: Any
    """It has the type that the tasks give it: the number 42 is not equal to the answer "42"."""
    answer: str
    """The final reply or submission. It is empty if a limit left none."""
    status: str
    """How the episode ended, such as `completed` or `tokens_exhausted`."""
    labels: Mapping[str, Any]
    messages: Sequence[Message]
    """The agent's replies and the tools' results, without reasoning."""
    state: Mapping[str, Any]
    """What each tool with `state=True` gave once the agent had ended."""
    workspace: Path | None
    """A copy of the final workspace, with the task's hidden files."""
    changed_files: Sequence[str]
    diff: str

    @property
    def calls(self) -> list[Call]:
        """All calls that the model made, in order."""
        return [call for message in self.messages for call in message.calls]


@dataclass(frozen=True)
class Prompt:
    """What an intervention is given. It holds no target."""

    task: Task
    system: str
    input: str
    settings: Mapping[str, Any]
    """The study's parameters at this cell's point of the grid."""


@dataclass(frozen=True)
class Assignment:
    """What an agent is given. Its calls to a model must go to one of these addresses, where they are metered."""

    task: Task
    system: str
    input: str
    settings: Mapping[str, Any]
    model: str
    base_url: str
    """For OpenAI's APIs."""
    anthropic_base_url: str
    mcp_url: str | None
    """Where the study's tools are, if it has any."""
    api_key: str = field(repr=False)


@dataclass(frozen=True)
class Request:
    """What a backend is given."""

    messages: Sequence[Mapping[str, Any]]
    """In the shape of OpenAI's Chat Completions, as are the tools."""
    tools: Sequence[Mapping[str, Any]]
    max_tokens: int
    """The reply may have no more tokens than this."""
    seed: int | None
    body: Mapping[str, Any]
    """The whole request, with the model's `params`."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a backend returns. The counts are its tokenizer's, and go into the ledger."""

    text: str = ""
    calls: Sequence[Call] = ()
    input_tokens: int
    output_tokens: int
    truncated: bool = False
    """True if it stopped at `max_tokens`."""
