"""One evaluation of Inspect's that lasts for a whole run, and is fed a sample for each episode.

Inspect allows a process one evaluation at a time, so this is the way to run episodes side by side. All of it runs on
one event loop.
"""

import asyncio
import contextvars
import copy
import functools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from inspect_ai import SampleSource, Task, enqueue_sample, eval_async, task_with
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample
from inspect_ai.model import Model, ModelName
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util._display import init_display_type

from .._errors import Broken
from .._types import Assignment
from . import routing
from .parts import steps_of

# The executor bounds how many run at once.
AT_ONCE = 10_000
# A seed's first episode of a sample has the epoch `seed + 1`. Inspect takes none twice, so later ones skip so many.
EPOCH_STRIDE = 1 << 53


class Feed(SampleSource):
    def __init__(self) -> None:
        self.context: asyncio.Future[contextvars.Context] = asyncio.get_running_loop().create_future()
        """That of the running task, in which samples can be added."""
        self.waiting: dict[tuple[str, int], asyncio.Future[EvalSample]] = {}
        self.changed = asyncio.Event()
        self.is_closed = False

    async def next_samples(self) -> list[Sample] | None:
        if not self.context.done():
            self.context.set_result(contextvars.copy_context())
        if not self.is_closed:
            await self.changed.wait()
            self.changed.clear()
        return None if self.is_closed else []

    async def sample_complete(self, sample: EvalSample) -> None:
        waiting = self.waiting.get((str(sample.id), sample.epoch))
        if waiting and not waiting.done():
            waiting.set_result(sample)


class Evaluation:
    def __init__(
        self, task: Task, main: tuple[str, str], roles: Mapping[str, str], providers: Mapping[str, str]
    ) -> None:
        """`main` is the API and a name of the models under test, and `providers` has the provider of each by its name.
        `roles` has the API of each other model."""
        self.task = task
        self.providers = providers
        self.main = main
        self.roles = roles
        self.started: tuple[Feed, asyncio.Task[None], Model, dict[str, Model]] | None = None
        self.episodes: Counter[tuple[str, int]] = Counter()

    def is_open(self) -> bool:
        return self.started is not None

    async def run(self, sample: Sample, assignment: Assignment) -> EvalSample:
        try:
            feed, running, main, roles = self.started = self.started or self.start()
        except Exception as error:
            raise Broken from error
        seed = assignment.task.seed
        key = (str(sample.id), seed + 1 + EPOCH_STRIDE * self.episodes[str(sample.id), seed])
        self.episodes[str(sample.id), seed] += 1
        context = await _unless_ended(running, feed.context)
        route = routing.ROUTES[key] = routing.Route(assignment, main, roles, self.task.config)
        done = feed.waiting[key] = asyncio.get_running_loop().create_future()
        context.run(enqueue_sample, sample, epoch=key[1])
        feed.changed.set()
        # A sample that outlives its episode keeps its route, which leads to a closed proxy.
        result: EvalSample = await _unless_ended(running, done)
        del feed.waiting[key], routing.ROUTES[key]
        if route.failure:
            raise Broken from route.failure
        return result

    def start(self) -> tuple[Feed, asyncio.Task[None], Model, dict[str, Model]]:
        routing.install()
        # The study shows its own progress.
        init_display_type(os.environ.get("INSPECT_DISPLAY", "none"))
        feed = Feed()
        main = routing.model(*self.main)
        configs = {role: getattr(model, "config", None) for role, model in (self.task.model_roles or {}).items()}
        roles = {role: routing.model(api, role, configs.get(role)) for role, api in self.roles.items()}
        return feed, asyncio.create_task(self.evaluate(feed, main, roles), context=contextvars.Context()), main, roles

    async def evaluate(self, feed: Feed, main: Model, roles: dict[str, Model]) -> None:
        task = task_with(copy.copy(self.task), dataset=feed, model=main, epochs=1)
        task.scorer = [_watched(scorer) for scorer in self.task.scorer or ()] or None
        task.early_stopping = None
        task.setup = [_name_model(self.providers), *steps_of(self.task.setup)]
        with tempfile.TemporaryDirectory() as logs:
            [log] = await eval_async(
                task,
                model=main,
                model_roles={role: model for role, model in roles.items() if "/" not in role},
                log_dir=logs,
                log_realtime=False,
                ctl_server=False,
                fail_on_error=False,
                score_on_error=False,
                retry_on_error=0,
                max_samples=AT_ONCE,
                max_connections=AT_ONCE,
                # The proxy waits out an outage. Inspect would go on trying one that has closed.
                max_retries=2,
            )
        if log.error:
            raise RuntimeError(log.error.message)

    async def close(self) -> None:
        if not self.started:
            return
        feed, running, *_ = self.started
        self.started = None
        self.episodes.clear()
        feed.is_closed = True
        feed.changed.set()
        if feed.waiting:
            running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        for key in feed.waiting:
            routing.ROUTES.pop(key, None)


async def _unless_ended(running: asyncio.Task[None], wanted: asyncio.Future[Any]) -> Any:
    await asyncio.wait([running, wanted], return_when=asyncio.FIRST_COMPLETED)
    if not wanted.done():
        raise Broken from (running.exception() or RuntimeError("Inspect's evaluation has ended"))
    return wanted.result()


@solver(name="sealrun_model_name")
def _name_model(providers: Mapping[str, str]) -> Solver:
    """Some tasks put the model's name into their prompts. It is then such as `ollama/smollm2`, as under Inspect."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if route := routing.current():
            state._model = ModelName(f"{providers[route.assignment.model]}/{route.assignment.model}")
        return state

    return solve


def _watched(scorer: Callable[..., Any]) -> Any:
    """A scorer's exception is no failure of the agent's, and its model calls are not the agent's either."""

    @functools.wraps(scorer)
    async def score(state: Any, target: Any) -> Any:
        token = routing.IS_SCORING.set(True)
        try:
            return await scorer(state, target)
        except Exception as error:
            if route := routing.current():
                route.failure = route.failure or error
            raise
        finally:
            routing.IS_SCORING.reset(token)

    return score
