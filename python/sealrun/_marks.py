"""The decorators. Each only notes its keywords, and what it gives can be called as the function was."""

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from ._types import Assignment, Episode, Prompt, Reply, Request

Role = Literal["tool", "scorer", "intervention", "backend", "agent"]
Report = str | Mapping[str, Any] | None
Completion = Reply | Mapping[str, Any]

AnyTool = TypeVar("AnyTool", bound=Callable[..., Any])
AnyScorer = TypeVar("AnyScorer", bound=Callable[[Episode], Any])
AnyIntervention = TypeVar("AnyIntervention", bound=Callable[[Prompt], str | Awaitable[str]])
AnyBackend = TypeVar("AnyBackend", bound=Callable[[Request], Completion | Awaitable[Completion]])
AnyAgent = TypeVar("AnyAgent", bound=Callable[[Assignment], Report | Awaitable[Report]])

ATTRIBUTE = "__sealrun__"


class Keys(TypedDict, total=False):
    timeout: float
    files: Sequence[str]
    ignore: Sequence[str]


class ToolKeys(Keys, total=False):
    name: str
    description: str
    stateless: bool
    state: bool
    finish: bool
    verification: bool
    images: bool
    max_output_bytes: int


class ScorerKeys(Keys, total=False):
    name: str
    metrics: Sequence[str]
    binary: bool


class InterventionKeys(Keys, total=False):
    on: Literal["input", "system"]
    place: Literal["replace", "prepend", "append"]


class AgentKeys(Keys, total=False):
    metrics: Sequence[str]
    roles: Mapping[str, str]


@dataclass(frozen=True)
class Mark:
    role: Role | None = None
    name: str | None = None
    ignore: Sequence[str] = ()
    """The names of variables whose values stay out of its hash."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """For its table in the study."""


def mark_of(*functions: object) -> Mark:
    """That of the first which has one."""
    found = (getattr(function, ATTRIBUTE, None) for function in functions)
    return next((mark for mark in found if isinstance(mark, Mark)), Mark())


def marked(role: Role, function: Any, given: Mapping[str, Any]) -> Any:
    def note(function: Any) -> Any:
        keys = dict(given)
        ignore = keys.pop("ignore", ())
        names = [ignore] if isinstance(ignore, str) else ignore
        copy = _markable(function)
        setattr(copy, ATTRIBUTE, Mark(role, keys.pop("name", None), names, keys))
        return copy

    return note if function is None else note(function)


def _markable(function: Any) -> Any:
    """One function may be marked in several ways, as for two arms, so each mark goes on a copy."""
    if isinstance(function, FunctionType):
        parts = (function.__globals__, function.__name__, function.__defaults__, function.__closure__)
        copy = FunctionType(function.__code__, *parts)
        functools.update_wrapper(copy, function)
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy).pop("__wrapped__")
        vars(copy).update(vars(function))
        return copy
    if hasattr(function, "__dict__") and ATTRIBUTE not in vars(function) and not isinstance(function, MethodType):
        return function
    if isinstance(function, type):
        return type(function)(function.__name__, (function,), {"__module__": function.__module__})
    return functools.partial(function)


@overload
def tool(function: AnyTool, /, **keys: Unpack[ToolKeys]) -> AnyTool: ...
@overload
def tool(**keys: Unpack[ToolKeys]) -> Callable[[AnyTool], AnyTool]: ...
def tool(function: Any = None, /, **keys: Unpack[ToolKeys]) -> Any:
    """Marks a function as a tool. Its type hints and its docstring tell the model how to call it.

    On a class, each public method is a tool, and each episode gets an instance of its own.
    The keywords are a tool's keys in a study file. `stateless=True` says that a call leaves nothing behind.
    """
    return marked("tool", function, keys)


@overload
def scorer(function: AnyScorer, /, **keys: Unpack[ScorerKeys]) -> AnyScorer: ...
@overload
def scorer(**keys: Unpack[ScorerKeys]) -> Callable[[AnyScorer], AnyScorer]: ...
def scorer(function: Any = None, /, **keys: Unpack[ScorerKeys]) -> Any:
    """Marks a function that is given an `Episode`, and returns a number or a bool.

    For several scores, return a dataclass or a `TypedDict` and say so in the type hint, or name them in `metrics`.
    """
    return marked("scorer", function, keys)


@overload
def intervention(function: AnyIntervention, /, **keys: Unpack[InterventionKeys]) -> AnyIntervention: ...
@overload
def intervention(**keys: Unpack[InterventionKeys]) -> Callable[[AnyIntervention], AnyIntervention]: ...
def intervention(function: Any = None, /, **keys: Unpack[InterventionKeys]) -> Any:
    """Marks a function that is given a `Prompt`, and returns the text that an arm puts into it."""
    return marked("intervention", function, keys)


@overload
def backend(function: AnyBackend, /, **keys: Unpack[Keys]) -> AnyBackend: ...
@overload
def backend(**keys: Unpack[Keys]) -> Callable[[AnyBackend], AnyBackend]: ...
def backend(function: Any = None, /, **keys: Unpack[Keys]) -> Any:
    """Marks a function that stands for a model. It is given a `Request`, and returns a `Reply` or a chat completion."""
    return marked("backend", function, keys)


@overload
def agent(function: AnyAgent, /, **keys: Unpack[AgentKeys]) -> AnyAgent: ...
@overload
def agent(**keys: Unpack[AgentKeys]) -> Callable[[AnyAgent], AnyAgent]: ...
def agent(function: Any = None, /, **keys: Unpack[AgentKeys]) -> Any:
    """Marks a function that runs an episode itself, behind the proxy. It is given an `Assignment`.

    It returns its answer, or `None` for the model's last reply, or a dict with an `answer` and `metrics`.
    """
    return marked("agent", function, keys)
