"""What both ways of running an Inspect task need to know of it."""

import contextlib
import hashlib
import importlib.metadata
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inspect_ai import Task
from inspect_ai._util.registry import is_registry_object, registry_info, registry_params
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, value_to_float
from inspect_ai.scorer._scorer import unique_scorer_name

from .._errors import Error

# The values of these kinds that Inspect can convert. It takes any other text for 0.
WORDS = {"yes", "true", "no", "false"}
GRADES = {CORRECT, INCORRECT, PARTIAL, NOANSWER}


def samples_of(task: Task) -> dict[str, Sample]:
    """By their ids, in an order that a shuffled data set doesn't change."""
    if getattr(task, "sample_source", None):
        raise Error("the task makes its samples as it goes, and a plan needs them all beforehand")
    numbered = [it if it.id is not None else it.model_copy(update={"id": n}) for n, it in enumerate(task.dataset, 1)]
    numbered.sort(key=lambda sample: (isinstance(sample.id, str), sample.id))
    samples = {str(sample.id).strip(): sample for sample in numbered}
    if len(samples) < len(numbered):
        raise Error("several of the task's samples have one id; give each its own")
    return samples


def digest(sample: Sample) -> str:
    """Of all that it holds and the files that it names, but not of the ids that Inspect draws for messages."""
    content = sample.model_dump(mode="json", fallback=lambda value: type(value).__name__)
    for message in content["input"] if isinstance(content["input"], list) else ():
        message.pop("id", None)
    named = [*(sample.files or {}).values(), sample.setup, sample.sandbox and sample.sandbox.config]
    content["contents"] = [file_digests(name) for name in named]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digests(name: object) -> list[str]:
    """Of the file, or of those in the folder, if this is a path. Inspect takes a file's own text there too."""
    if not isinstance(name, str) or not name or not os.path.exists(name):
        return []
    files = [path for path in [Path(name), *sorted(Path(name).rglob("*"))] if path.is_file()]
    return [f"{path.relative_to(name)} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in files]


def steps_of(solver: Any) -> list[Any]:
    if isinstance(solver, Sequence):
        return [step for inner in solver for step in steps_of(inner)]
    return [] if solver is None else [solver]


def registered_name(part: object) -> str:
    """Such as `inspect_ai/generate`."""
    return registry_info(part).name if is_registry_object(part) else ""


def parameters_of(part: object) -> dict[str, Any]:
    return dict(registry_params(part)) if is_registry_object(part) else {}


def identity(parts: Sequence[object]) -> list[Any]:
    """What is hashed of these solvers, tools or scorers. An installed package's version stands for its code."""
    versions = {}
    for package in sorted({"inspect_ai", *(registered_name(part).rpartition("/")[0] for part in parts)} - {""}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return [versions, [(registered_name(part), part) for part in parts]]


def scorer_names(task: Task) -> list[str]:
    names: list[str] = []
    for scorer in task.scorer or ():
        names.append(unique_scorer_name(scorer, names))
    return names


def number_of(value: Any) -> float | None:
    """A score's value as Inspect's metrics take it, or `None` where they would make up a 0 or skip it."""
    if isinstance(value, str) and value not in GRADES and value.lower() not in WORDS:
        with contextlib.suppress(ValueError):
            return number_of(float(value))
        return None
    if not isinstance(value, str | int | float):
        return None
    number = value_to_float()(value)
    return number if math.isfinite(number) else None
