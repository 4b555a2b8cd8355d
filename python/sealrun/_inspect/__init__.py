"""Inspect AI's tasks as studies. Inspect itself is imported only when one is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import Error
from .._study import Study


def from_inspect(
    task: Any,
    *,
    models: Mapping[str, Any],
    roles: Mapping[str, str] | None = None,
    metrics: Sequence[str] | None = None,
    proxy: bool = False,
    **keys: Any,
) -> Study:
    """A study that runs an Inspect task's samples, tools and scorers in this process, with every model call metered.

    A task that only prompts, offers tools and generates is run by the built-in agent. Any other keeps its own solver,
    which Inspect runs behind the proxy.

    Args:
        task: The `Task`, or a function that returns it.
        models: The study's models. The task's own `model` is not used.
        roles: For each other model that the task calls, by its role or its name there, one of the study's models.
        metrics: The keys of the scorers' values, if those are dicts.
        proxy: Let Inspect run the task, even if the built-in agent could.
        keys: Further keys of the study, such as `limits`, `budget` and `arms`.
    """
    try:
        from .convert import study_of
    except ImportError as error:
        raise Error(f"{error}; `pip install 'sealrun[inspect]'` brings what `from_inspect` needs") from error

    return study_of(task() if callable(task) else task, models, roles or {}, metrics, proxy, keys)
