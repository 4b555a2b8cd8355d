"""Serves a study's functions to the executor, be that in this process or in the one that started it.

Each request is a JSON object with an `id` and a `do`:

    describe   `role`, `name`, `given`    gives its hash as `source`, the `keys` of its table, and `has_state`
    call       `role`, `name`, `source`, `episode`, `task`, `input`, `env`, `workspace`
    end        `episode`                  closes the objects that the episode has made
    cancel                                gives up the request of that `id`, and has no answer

An answer has that `id`, an `end` of `ok`, `error` or `broken`, the result as `out`, and any traceback as `err`.
Requests are answered in any order. Plain functions run on threads, and async ones on an event loop.
"""

import inspect
import json
import threading
import traceback
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _roles, _targets
from ._errors import Broken, ToolError, Unusable
from ._fingerprint import fingerprint
from ._marks import mark_of
from ._shared_state import Watch

if TYPE_CHECKING:
    import asyncio

PROTOCOL = 1
# The executor bounds how many calls are open. Threads are only made as they are needed.
MAX_THREADS = 4096
Request = dict[str, Any]


@dataclass
class State:
    """What one episode has made. Its objects stay on one thread, as a connection to SQLite must."""

    objects: _roles.Objects = field(default_factory=dict)
    thread: ThreadPoolExecutor | None = None


class Host:
    def __init__(self, send: Callable[[str], None], folder: Path, targets: Mapping[str, Any]) -> None:
        """`targets` are the functions that were given as objects, by their names. Other names are of files."""
        self.send = send
        self.folder = folder
        self.targets = dict(targets)
        self.loop: asyncio.AbstractEventLoop | None = None
        """Where async functions run, if not on a loop of our own."""
        self.aliases: Mapping[str, str] = {}
        """For a hash that a function has come to by its own calls, the one that it began with."""
        self.sources: dict[str, str] = {}
        self.failure: BaseException | None = None
        """The first exception that a function raised."""
        self._served: dict[str, _roles.Served] = {}
        self._watches: dict[str, Watch] = {}
        self._states: dict[str, State] = {}
        self._open: dict[int, Future[Any] | None] = {}
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(MAX_THREADS, "sealrun")

    def serve(self, receive: Callable[[], str | None]) -> None:
        """Returns when there are no more requests."""
        while line := receive():
            request = json.loads(line)
            if request["do"] == "cancel":
                self._cancel(request["id"])
                continue
            self._open[request["id"]] = None
            try:
                getattr(self, "_" + request["do"])(request)
            except BaseException as error:
                self._fail(request, error)
        for number in list(self._open):
            self._cancel(number)
        for episode in list(self._states):
            self._end({"id": -1, "episode": episode})
        self._threads.shutdown(wait=False)

    def hash_of(self, name: str) -> str:
        target = self.targets[name]
        return fingerprint(_targets.hashed_part(target), mark_of(target).ignore)

    # ---- The requests

    def _describe(self, request: Request) -> None:
        if request["protocol"] != PROTOCOL:
            raise Unusable("this `audit` and this Python's sealrun are of different releases; install the same one")
        served = self._load(request)
        description = {"source": self.sources[request["name"]], "keys": served.keys, "has_state": served.has_state}
        self._answer(request, "ok", json.dumps(description))

    def _call(self, request: Request) -> None:
        served = self._served.get(request["name"]) or self._load(request)
        if self.sources[request["name"]] != request["source"]:
            raise Unusable("it has changed since the study was loaded")
        state = self._states.setdefault(request["episode"], State()) if request["episode"] else State()
        if served.has_state and not state.thread:
            state.thread = ThreadPoolExecutor(1, "sealrun-episode")
        threads = state.thread if served.has_state and state.thread else self._threads
        threads.submit(self._run, request, lambda: served.call(request, state.objects), served.write)

    def _end(self, request: Request) -> None:
        state = self._states.pop(request["episode"], State())
        if not state.thread:
            return self._answer(request, "ok", "")

        def close() -> None:
            try:
                for made in state.objects.values():
                    result = getattr(made, _targets.CLOSE, lambda: None)()
                    if inspect.isawaitable(result):
                        self._on_loop(result).result()
            except Exception:
                # The episode has its result, which this must not change.
                traceback.print_exc()
            finally:
                self._answer(request, "ok", "")

        state.thread.submit(close)
        state.thread.shutdown(wait=False)

    def _cancel(self, number: int) -> None:
        with self._lock:
            waiting = self._open.pop(number, None)
        if waiting:
            waiting.cancel()

    # ---- Running a function

    def _load(self, request: Request) -> _roles.Served:
        name = request["name"]
        if name not in self.targets:
            self.targets[name] = _targets.load(name, self.folder)
        served = self._served[name] = _roles.serve(request["role"], self.targets[name], request.get("given"))
        target, source = self.targets[name], self.hash_of(name)
        if request["role"] == "tool" and not isinstance(target, _targets.Adapter):
            self._watches[name] = Watch(_targets.hashed_part(target), mark_of(target).ignore)
        # A tool that has changed is another tool.
        self.sources[name] = source if name in self._watches else self.aliases.get(source, source)
        return served

    def _run(self, request: Request, call: Callable[[], Any], write: Callable[[Any], str]) -> None:
        def answer(result: Any) -> None:
            if watch := self._watches.get(request["name"]):
                watch.after_call()
            self._answer(request, "ok", write(result))

        async def finish(pending: Awaitable[Any]) -> None:
            try:
                answer(await pending)
            except BaseException as error:
                self._fail(request, error)

        try:
            if request["id"] not in self._open:
                return
            result = call()
            if not inspect.isawaitable(result):
                return answer(result)
            waiting = self._on_loop(finish(result))
            with self._lock:
                if request["id"] in self._open:
                    self._open[request["id"]] = waiting
                else:
                    waiting.cancel()
        except BaseException as error:
            self._fail(request, error)

    def _on_loop(self, pending: Awaitable[Any]) -> Future[Any]:
        import asyncio

        from ._loop import shared_loop

        async def wait() -> Any:
            return await pending

        return asyncio.run_coroutine_threadsafe(wait(), self.loop or shared_loop())

    # ---- Answers

    def _fail(self, request: Request, error: BaseException) -> None:
        role = request.get("role")
        if request["id"] not in self._open:
            return
        if isinstance(error, ToolError) and role == "tool" and request["do"] == "call":
            return self._answer(request, "error", str(error))
        if isinstance(error, Unusable):
            return self._answer(request, "broken", str(error), str(error))
        # A scorer is tried again in any case, and an agent's own failure is final.
        is_own = role in ("scorer", "agent") and not isinstance(error, Broken)
        cause = error.__cause__ if isinstance(error, Broken) and error.__cause__ else error
        self.failure = self.failure or cause
        summary = traceback.format_exception_only(cause)[-1].strip()
        self._answer(request, "error" if is_own else "broken", "" if is_own else summary, self._traceback(cause))

    def _traceback(self, error: BaseException) -> str:
        """It goes into the evidence, so it leaves out this package's frames and the path of the study's folder."""
        frames = error.__traceback__
        while frames and Path(frames.tb_frame.f_code.co_filename).parent == Path(__file__).parent:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        return text.replace(f'File "{self.folder}/', 'File "').replace(f'File "{Path.home()}/', 'File "~/')

    def _answer(self, request: Request, end: str, out: str, err: str = "") -> None:
        # Half of a surrogate pair is no text that the executor could read.
        out, err = (text.encode(errors="replace").decode() for text in (out, err))
        with self._lock:
            self._open.pop(request["id"], None)
        self.send(json.dumps({"id": request["id"], "end": end, "out": out, "err": err}))
