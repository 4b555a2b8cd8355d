"""A study, and all that is done with one."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, Unpack, cast

from . import _keys
from ._errors import Error, Paused
from ._results import Result, as_html
from ._run import Run, StrPath, result_of
from ._targets import Adapter
from ._waiting import Waiter

if TYPE_CHECKING:
    from . import _native
    from ._host import Host

Table: TypeAlias = Mapping[str, Any]
Function: TypeAlias = Callable[..., Any]
Functions: TypeAlias = Sequence[Function | str] | Mapping[str, Function | Table]

# A scorer or the like may change its own variables, as a cache does. For each run of this process, this has the hashes
# that its functions ended with, and for each the one that the plan has. A resume or a reuse allows for that.
_ALIASES: dict[Path, dict[str, str]] = {}


class ExecutionOptions(TypedDict, total=False):
    resume: bool
    jobs: int
    progress: bool | None
    fail_fast: bool
    stop_after: int | None
    accept_revision: str | None
    notary_url: str | None
    send_keys: bool


class RunOptions(ExecutionOptions, total=False):
    limit: int | None
    tasks: Iterable[str | int]
    reuse: StrPath | Iterable[StrPath]
    registration: StrPath | None


DEFAULTS: RunOptions = {
    "resume": False,
    "jobs": 4,
    "progress": None,
    "fail_fast": False,
    "stop_after": None,
    "accept_revision": None,
    "notary_url": None,
    "send_keys": False,
    "limit": None,
    "tasks": (),
    "reuse": (),
    "registration": None,
}


@dataclass
class Loaded:
    """The study as the executor has it, with its functions as they are now."""

    study: "_native.Study"
    host: "Host | None"


class Study:
    """An experiment: its tasks, models, arms, limits, scorers and analysis.

    It takes the keys of a study file as keywords, and raises `Error` for any mistake in them. Where a file names a
    command, it takes a function too.

    Args:
        tasks: Dicts, a data frame, a Hugging Face `Dataset` or a path. Or the keys of `[tasks]`, with such `rows`.
        models: By name, each model's keys or a function.
        tools: Functions, classes, and the names of built-in tools.
        scorers: Functions, and types such as `"numeric"`.
        dir: The folder that paths are relative to. By default it is the working folder.
    """

    def __init__(
        self,
        *,
        tasks: Any = None,
        models: Mapping[str, Function | Table] | None = None,
        tools: Functions | None = None,
        scorers: Functions | None = None,
        agent: Function | Table | None = None,
        arms: Mapping[str, Table] | None = None,
        dir: StrPath = ".",
        **keys: Any,
    ) -> None:
        tasks = list(tasks) if isinstance(tasks, Iterator) else tasks
        self._keywords = {"tasks": tasks, "models": models, "tools": tools, "scorers": scorers, "agent": agent}
        self._keywords |= {"arms": arms, **keys}
        self._path = Path(dir).resolve()
        self._keys: _keys.Keys | None = _keys.translate(self._keywords)
        self._check()

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """The study in a file of TOML, YAML or JSON. The file is read again at each use."""
        study = cls.__new__(cls)
        study._path, study._keys = Path(path).absolute(), None
        study._check()
        return study

    def replace(self, **keys: Any) -> Self:
        """A study with these keywords in the place of its own."""
        if not self._keys:
            raise Error("a study of a file can't be changed here; edit the file")
        return type(self)(**{"dir": self._path, **self._keywords, **keys})

    def run(self, out: StrPath | None = None, **options: Unpack[RunOptions]) -> Run:
        """Runs the study into the folder `out`, by default a new one under `runs/`.

        It raises `Paused` if the run stops early, unless `stop_after` asked for that. An interrupt pauses the run
        once the calls in flight are journaled.

        Args:
            resume: Go on with the paused or crashed run in that folder.
            jobs: How many episodes run at once. By default 4.
            limit: Run only the first so many tasks, as a trial.
            tasks: The same for the tasks with these ids.
            reuse: Finished runs, from which every unchanged cell is taken.
            progress: Whether a bar is shown. By default it is, in a terminal or a notebook.
            registration: The file that `register` wrote.
        """
        with self._executing(out, options) as (waiter, finish):
            return finish(waiter.wait())

    async def run_async(self, out: StrPath | None = None, **options: Unpack[RunOptions]) -> Run:
        """The same as `run`, where async functions run on the caller's loop. Cancelling it pauses the run."""
        import asyncio

        with self._executing(out, options, loop=asyncio.get_running_loop()) as (waiter, finish):
            return finish(await waiter.wait_async())

    def rescore(self, run: StrPath, out: StrPath | None = None, **options: Unpack[ExecutionOptions]) -> Run:
        """Scores the outcomes of `run` with this study's scorers and targets, into a new run. No agent is called."""
        with self._executing(out, cast(RunOptions, options), rescored=_as_run(run)) as (waiter, finish):
            return finish(waiter.wait())

    def forecast(self) -> Result:
        """Its cells, and the most that they can spend. No model is called."""
        with self._loaded() as loaded:
            return result_of(loaded.study.forecast())

    def register(self, out: StrPath, *, tsa: str | None = None) -> str:
        """Signs the plan into the file `out`, and gives the plan's hash. `tsa` is an RFC 3161 authority's address."""
        with self._loaded() as loaded:
            return loaded.study.register(Path(out), tsa)

    def amend(self, run: StrPath, *, reason: str) -> None:
        """Makes this study the plan of a paused run, as after a scorer was fixed. Every output will show the reason."""
        path = Path(run).absolute()
        with self._loaded(path) as loaded:
            loaded.study.choose([], None, [], path).amend(path, reason)

    def replay(self, run: StrPath, *, rerun_tools: bool = False, ignore: Iterable[str] = (), jobs: int = 4) -> Result:
        """Feeds the replies of `run` to this study. The result is false if a request or a score would differ.

        With `rerun_tools`, the tools and the scorers run again. `ignore` has rules for what may differ, such as `date`.
        """
        source = _as_run(run)
        with self._loaded(source.path) as loaded:
            rules = [ignore] if isinstance(ignore, str) else list(ignore)
            return result_of(loaded.study.replay(source._checked, jobs if rerun_tools else None, rules))

    def __str__(self) -> str:
        return str(self.forecast())

    def _repr_html_(self) -> str:
        return as_html(str(self))

    def _check(self) -> None:
        with self._loaded():
            pass

    @contextlib.contextmanager
    def _loaded(self, *runs: Path) -> Iterator[Loaded]:
        """`runs` are those that it is compared with."""
        from . import _native
        from ._host import Host

        if self._keys:
            channel = _native.Channel()
            host = Host(channel.answer, self._path, self._keys.targets)
            host.aliases = {now: was for run in runs for now, was in _ALIASES.get(run, {}).items()}
            threading.Thread(target=host.serve, args=(channel.next_request,), name="sealrun-host", daemon=True).start()
            try:
                loaded = Loaded(_native.Study.of_keys(self._keys.text, self._path, self._keys.rows, channel), host)
            except Error as error:
                raise error from host.failure
        else:
            loaded = Loaded(_native.Study.of_file(self._path, Path(sys.executable)), None)
        try:
            yield loaded
        finally:
            loaded.study.close()
            for target in self._keys.targets.values() if self._keys else ():
                if isinstance(target, Adapter):
                    target.close()

    @contextlib.contextmanager
    def _executing(
        self, out: StrPath | None, given: RunOptions, loop: Any = None, rescored: Run | None = None
    ) -> Iterator[tuple[Waiter, Callable[[dict[str, Any]], Run]]]:
        options = _checked(given, out)
        path = None if out is None else Path(out).absolute()
        resumed = path if options["resume"] else None
        reuse = _paths(options["reuse"])
        earlier = [run for run in (resumed, rescored and rescored.path, *reuse) if run]
        with self._loaded(*earlier) as loaded:
            host = loaded.host
            if host:
                host.loop = loop
            if rescored:
                study = loaded.study.rescoring(rescored._checked)
            else:
                tasks = [options["tasks"]] if isinstance(options["tasks"], str | int) else options["tasks"]
                study = loaded.study.choose([str(task) for task in tasks], options["limit"], reuse, resumed)
            waiter = Waiter(study.start(path, dict(options)), options["progress"])
            try:
                yield waiter, lambda summary: _finish(summary, waiter, host)
            finally:
                # Nothing may go on spending once the caller has left, for whatever reason.
                waiter.execution.abort()
                if host:
                    _note_changes(waiter.execution.out, host)


def _note_changes(run: Path, host: "Host") -> None:
    now = {name: host.hash_of(name) for name in host.sources}
    _ALIASES[run] = {now[name]: was for name, was in host.sources.items()}
    for name, was in host.sources.items():
        if host.aliases.get(now[name], now[name]) != was and not isinstance(host.targets[name], Adapter):
            message = (
                f"a variable that `{name}` uses changed during the run, and all episodes share it. Keep an episode's "
                "state in a class's instance. If it is only a cache or a log, list it under `ignore`."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=5)


def _checked(given: RunOptions, out: StrPath | None) -> RunOptions:
    options = DEFAULTS | given
    if unknown := given.keys() - DEFAULTS.keys():
        raise TypeError(f"there is no option `{min(unknown)}`; there are {', '.join(DEFAULTS)}")
    for name, count in {
        "jobs": options["jobs"],
        "limit": options["limit"],
        "stop_after": options["stop_after"],
    }.items():
        if count is not None and count < 1:
            raise Error(f"`{name}` must be 1 or more")
    if options["resume"] and out is None:
        raise Error("a resume needs the run's folder")
    return options


def _finish(summary: dict[str, Any], waiter: Waiter, host: "Host | None") -> Run:
    path = waiter.execution.out
    if (summary["closed"] and summary["scored"] == summary["cells"]) or (
        summary["pause"] == "stop_after" and not summary["failed"]
    ):
        return Run(path)
    assert waiter.ended
    way_out = (
        f"Mend the cause, and go on with `study.run({str(path)!r}, resume=True)`. If you change the study or a "
        "function, first call `study.amend` with that path and a reason."
    )
    raise Paused(f"{waiter.ended[1]}\n{way_out}", path, summary) from (host.failure if host else None)


def _as_run(run: StrPath) -> Run:
    return run if isinstance(run, Run) else Run(run)


def _paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [
        Path(path).absolute()
        for path in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    ]
