"""Sending each of Inspect's model calls to its own episode's proxy, and refusing any that would go around that."""

import functools
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
from inspect_ai.log._samples import sample_active
from inspect_ai.model import GenerateConfig, Model, get_model, modelapi
from inspect_ai.util import LimitExceededError

from .._types import Assignment

PROVIDER = "sealrun"
# Nothing listens here. Each call gets its episode's address instead.
NOWHERE = "http://127.0.0.1:9"
# The role of the model under test while it scores, so that this doesn't count against the agent's limits.
SCORER_ROLE = "scorer"
# How the proxy says that one of the study's limits is reached.
LIMIT_CODES = ("tokens", "model_calls", "input_tokens", "cost")
# Columns that each cell has already, and that Inspect also has scorers named after.
TAKEN_COLUMNS = ("answer",)

IS_SCORING = ContextVar("sealrun_is_scoring", default=False)
IN_PLAIN_TOOL = ContextVar("sealrun_in_plain_tool", default=False)


@dataclass
class Route:
    """One sample that is being run."""

    assignment: Assignment
    main: Model
    roles: dict[str, Model]
    config: GenerateConfig
    """The task's."""
    failure: BaseException | None = None
    """What went wrong that is not the solver's doing."""
    clients: dict[int, Any] = field(default_factory=dict)


# By the sample's id and epoch.
ROUTES: dict[tuple[str, int], Route] = {}


def column(name: str) -> str:
    return f"{name}_score" if name in TAKEN_COLUMNS else name


def current() -> Route | None:
    sample = sample_active()
    return ROUTES.get((str(sample.sample.id), sample.epoch)) if sample else None


def model(api: str, name: str, config: GenerateConfig | None = None) -> Model:
    """One that speaks this API to the proxy."""
    return get_model(
        f"{PROVIDER}-{api}/{name}", config=config or GenerateConfig(), base_url=NOWHERE, api_key="none", memoize=False
    )


class Routed:
    """Makes a provider's `client` and its model's name those of the current episode."""

    address = "base_url"

    @property
    def model_name(self) -> str:
        """One object stands for all the models under test."""
        route = current()
        return route.assignment.model if route and id(route.main.api) == id(self) else self.own_name

    @model_name.setter
    def model_name(self, name: str) -> None:
        self.own_name = name

    @property
    def client(self) -> Any:
        route = current()
        if not route:
            return self.shared_client
        if id(self) not in route.clients:
            keys = {"base_url": getattr(route.assignment, self.address), "api_key": route.assignment.api_key}
            route.clients[id(self)] = self.shared_client.with_options(**keys)
        return route.clients[id(self)]

    @client.setter
    def client(self, client: Any) -> None:
        self.shared_client = client


def _openai(**fixed: Any) -> Any:
    from inspect_ai.model._providers.openai_compatible import OpenAICompatibleAPI

    class OpenAI(Routed, OpenAICompatibleAPI):
        def __init__(self, model_name: str, **keys: Any) -> None:
            super().__init__(model_name, service=PROVIDER, **fixed, **keys)

    return OpenAI


def _anthropic() -> Any:
    from inspect_ai.model._providers.anthropic import AnthropicAPI

    class Anthropic(Routed, AnthropicAPI):
        address = "anthropic_base_url"

    return Anthropic


@functools.cache
def install() -> None:
    """Registers the providers, and puts a guard before `Model.generate`. That does nothing outside an episode."""
    modelapi(f"{PROVIDER}-openai-chat")(lambda: _openai())
    modelapi(f"{PROVIDER}-openai-responses")(lambda: _openai(responses_api=True))
    modelapi(f"{PROVIDER}-anthropic")(lambda: _anthropic())
    generate = Model.generate

    @functools.wraps(generate)
    async def guarded(
        self: Model, input: Any, tools: Any = (), tool_choice: Any = None, config: Any = None, *rest: Any, **keys: Any
    ) -> Any:
        config = config or GenerateConfig()
        if IN_PLAIN_TOOL.get():
            raise RuntimeError(f"a tool calls the model {self}, unmetered; pass `proxy=True` to `from_inspect`")
        if not (route := current()):
            return await generate(self, input, tools or [], tool_choice, config, *rest, **keys)
        chosen, config = _chosen(route, self, config)
        # A reply from Inspect's cache would be in no journal.
        keys.pop("cache", None)
        try:
            # The proxy takes a call that is given up for a stalled server. So at the task's own time limit the reply is
            # awaited, and only then dropped.
            with anyio.CancelScope(shield=True):
                output = await generate(chosen, input, tools or [], tool_choice, config, False, *rest[1:], **keys)
            await anyio.lowlevel.checkpoint()
            return output
        except Exception as error:
            if _is_limit(error) and not IS_SCORING.get():
                # Inspect then scores the sample as it stands, as it does at a limit of its own.
                raise LimitExceededError("custom", value=0, limit=0, message="a limit of the study") from error
            if IS_SCORING.get():
                # A scorer may catch this, and give a score that no model gave.
                route.failure = route.failure or error
            raise

    Model.generate = guarded  # type: ignore[method-assign]


def _chosen(route: Route, asked: Model, config: GenerateConfig) -> tuple[Model, GenerateConfig]:
    if isinstance(asked.api, Routed):
        is_main = asked.api is route.main.api
        if not is_main or not IS_SCORING.get():
            return asked, config
        if SCORER_ROLE in route.roles:
            return route.roles[SCORER_ROLE], route.config.merge(config)
        route.failure = RuntimeError(
            "a scorer asks the model under test to grade; name its grader under `roles`, by the scorer's own role "
            f'such as "grader", or as `roles={{"{SCORER_ROLE}": "NAME"}}`'
        )
        raise route.failure
    if str(asked) in route.roles:
        return route.roles[str(asked)], asked.config.merge(config)
    route.failure = RuntimeError(
        f"the task calls the model {asked}, which would not be metered; add a model for it to `models`, and pass "
        f'`roles={{"{asked}": "NAME"}}` to `from_inspect`'
    )
    raise route.failure


def _is_limit(error: BaseException | None) -> bool:
    while error:
        body = getattr(error, "body", None)
        found = body.get("error", body) if isinstance(body, dict) else {}
        if isinstance(found, dict) and found.get("type") == "audit_proxy":
            return found.get("code") in LIMIT_CODES
        error = error.__cause__ or error.__context__
    return False
