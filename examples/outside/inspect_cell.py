"""Runs one sample of an Inspect AI task as a study's cell, with the task's own tools and scorers.

python3 inspect_cell.py TASK.py > samples.jsonl   lists the samples
python3 inspect_cell.py TASK.py MODEL             runs the one that `audit` names, on the input that it gives
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import value_to_float


def load(file: Path, model: str) -> tuple[inspect_ai.Task, dict[str, Sample]]:
    """The file's only task, and its samples by their ids."""
    os.environ["INSPECT_EVAL_MODEL"] = model
    os.chdir(file.parent)
    sys.path.insert(0, ".")
    [found] = inspect_ai.list_tasks(file.name, root_dir=file.parent)
    task = runpy.run_path(file.name)[found.name]()
    return task, {str(n if sample.id is None else sample.id): sample for n, sample in enumerate(task.dataset, 1)}


def holder(sample: Sample) -> tuple[object, str]:
    """Where a sample has its input: in itself, or in its last message."""
    return (sample, "input") if isinstance(sample.input, str) else (sample.input[-1], "text")


def run(task: inspect_ai.Task, sample: Sample, model: str) -> None:
    setattr(*holder(sample), sys.stdin.read())
    with tempfile.TemporaryDirectory() as logs:
        task = inspect_ai.task_with(task, dataset=[sample], epochs=1)
        [log] = inspect_ai.eval(task, model=model, display="none", log_dir=logs)
        if log.status != "success" or not log.samples:
            sys.exit(log.error.message if log.error else log.status)
        [result] = log.samples
    metrics: dict[str, float] = {}
    for name, score in (result.scores or {}).items():
        values = score.value if isinstance(score.value, dict) else {name: score.value}
        metrics |= {key: value_to_float()(value) for key, value in values.items() if value is not None}
    Path(os.environ["AUDIT_REPORT"]).write_text(json.dumps({"answer": result.output.completion, "metrics": metrics}))


def main(file: str, model: str = "") -> None:
    task, samples = load(Path(file).resolve(), model or "mockllm/model")
    if model:
        run(task, samples[os.environ["AUDIT_TASK"]], model)
    else:
        for name, sample in samples.items():
            print(json.dumps({"id": name, "input": getattr(*holder(sample))}))


main(*sys.argv[1:])
