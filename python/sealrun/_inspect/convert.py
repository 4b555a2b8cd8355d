"""Choosing how an Inspect task is run, and writing its study."""

from collections.abc import Mapping, Sequence
from typing import Any

from inspect_ai import Task

from .._errors import Error
from .._study import Study
from . import plain, solver
from .parts import registered_name, samples_of


def study_of(
    task: Task,
    models: Mapping[str, Any],
    roles: Mapping[str, str],
    metrics: Sequence[str] | None,
    proxy: bool,
    keys: Mapping[str, Any],
) -> Study:
    if not isinstance(task, Task):
        raise Error(f"`from_inspect` takes an Inspect `Task`, and got a {type(task).__name__}")
    if not task.scorer and "scorers" not in keys:
        raise Error("the task has no scorer; give it one, or give the study `scorers`")
    reducers = [name for name in map(registered_name, task.epochs_reducer or ()) if name != "inspect_ai/mean"]
    if reducers and (task.epochs or 1) > 1 and "analysis" not in keys:
        raise Error(
            f"the task joins its epochs with {reducers[0]}, and seeds are averaged; give the study an `analysis`"
        )
    samples = samples_of(task)
    own = None if proxy or roles or metrics else plain.keys_of(task, samples)
    own = own or solver.keys_of(task, samples, models, roles, metrics)
    own = {"name": task.name.rpartition("/")[2], "seeds": list(range(task.epochs or 1)), "models": models} | own
    for name, given in keys.items():
        is_table = isinstance(given, Mapping) and isinstance(own.get(name), Mapping)
        if name in ("tools", "scorers") and name in own and not is_table:
            raise Error(f"give `{name}` as a dict by name, since they are added to the task's own")
        own[name] = {**own[name], **given} if is_table else given
    return Study(**own)
