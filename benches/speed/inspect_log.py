"""Makes a large log from one real evaluation, or times Inspect's reader on it, without Python's start."""

import json
import random
import resource
import sys
import time
import zipfile
from collections.abc import Iterator

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import Tool, tool

BYTES = 1_000_000_000
TURNS = 10
WORDS = [f"{n * 2654435761 % 16**6:06x}" for n in range(5000)]


def mark(turn: int) -> str:
    return f"<result {turn}>".ljust(1000, ".")


@tool
def lookup() -> Tool:
    async def execute(turn: int) -> str:
        """Look up a record.

        Args:
            turn: Which record.
        """
        return mark(turn)

    return execute


def evaluate() -> tuple[dict[str, object], str]:
    """The header and the one sample of an episode of 10 turns with results of 1 KB."""
    calls = [ModelOutput.for_tool_call("model", "lookup", {"turn": n}) for n in range(TURNS - 1)]
    outputs = [*calls, ModelOutput.from_content("model", "It is 42.")]
    for output in outputs:
        output.usage = ModelUsage(input_tokens=100, output_tokens=20, total_tokens=120)
    task = Task(
        [Sample("Look it up.", target="42", id="<id>")], solver=[use_tools(lookup()), generate()], scorer=includes()
    )
    (log,) = eval(task, model=get_model("mockllm/model", custom_outputs=outputs), log_dir="seed", display="none")
    assert log.status == "success", log.error
    with zipfile.ZipFile(log.location) as archive:
        return json.loads(archive.read("header.json")), archive.read("samples/<id>_epoch_1.json").decode()


def copies(sample: str, ids: list[str]) -> Iterator[str]:
    """Each has results of its own, so that the log compresses no better than text does."""
    draws = random.Random(0)
    for name in ids:
        text = sample.replace("<id>", name)
        for turn in range(TURNS):
            text = text.replace(mark(turn), " ".join(draws.choices(WORDS, k=143)))
        yield text


def write(file: str) -> None:
    header, sample = evaluate()
    ids = [f"s{n:06}" for n in range(BYTES // len(sample) + 1)]
    whole = json.loads(json.dumps(header).replace('["<id>"]', json.dumps(ids)))
    whole["eval"]["dataset"]["samples"] = whole["results"]["total_samples"] = len(ids)
    if file.endswith(".eval"):
        with zipfile.ZipFile(file, "w", compression=93) as archive:  # zstd, as Inspect writes it
            for name, text in zip(ids, copies(sample, ids), strict=True):
                archive.writestr(f"samples/{name}_epoch_1.json", text)
            archive.writestr(
                "summaries.json", json.dumps([{"id": it, "epoch": 1, "input": "", "target": ""} for it in ids])
            )
            archive.writestr("header.json", json.dumps(whole))
    else:
        with open(file, "w") as out:
            out.write(json.dumps(whole)[:-1] + ', "samples": [')
            out.writelines(("," if n else "") + text for n, text in enumerate(copies(sample, ids)))
            out.write("]}")
    print(len(sample) * len(ids), len(ids))


def read(file: str) -> None:
    start = time.perf_counter()
    samples = len(read_eval_log(file).samples or [])
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, samples)


{"write": write, "read": read}[sys.argv[1]](sys.argv[2])
