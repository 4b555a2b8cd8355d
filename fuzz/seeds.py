"""Writes each target's first inputs below a folder: python3 fuzz/seeds.py FOLDER

They come from the stored runs and the examples, and from ../shared/data if that is there.
"""

import gzip
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
SHARED = PROJECT.parent / "shared" / "data"
RUNS = [*sorted(PROJECT.glob("vectors/valid-*")), *sorted(PROJECT.glob("journals/v1/*"))]
MAX_BYTES = 64 << 10
APIS = {"openai-chat": "wire_chat", "openai-responses": "wire_responses", "anthropic": "wire_anthropic"}
Seeds = Iterator[tuple[str, bytes]]


def files(folder: Path) -> dict[str, bytes]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def bundle(named: dict[str, bytes]) -> bytes:
    return b"".join(f"\n==> {name}\n".encode() + content for name, content in named.items())


def lines(values: Iterable[Any]) -> bytes:
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values).encode()


def loosely(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


def move(kind: str, data: dict[str, Any]) -> dict[str, Any] | None:
    """The move that leads to an event, if it is an input's."""
    match kind, data:
        case "generation_finished", {"response": {"http": http}}:
            return {"ms": 1, "status": http["status"], "reply": loosely(http["body"])}
        case "generation_finished", _:
            return {"response": data["response"]}
        case "environment_ready", _:
            return {"ready": data}
        case "request_started" | "request_inherited" | "request_refused", _:
            return {"path": data["request"]["path"], "body": loosely(data["request"]["body"]["text"])}
        case "request_finished", _:
            return {"call": data["call"], "end": "whole", "status": 200, "reply": loosely(data["answer"]["body"])}
        case _, {"result": result}:
            return {
                "ms": 1,
                "end": result["end"],
                "text": result.get("output"),
                "stdout": loosely(result.get("stdout")),
            }
        case "session_reset" | "workspace_saved" | "scored" | "scoring_failed" | "environment_failed", _:
            return {"fails": kind.endswith("failed"), "interrupt": False}
    return None


def of_episode(journal: bytes) -> Seeds:
    events = [json.loads(line) for line in journal.splitlines()]
    if events[0]["kind"] != "episode_started":
        return
    cell, moves = events[0]["data"]["cell"], [move(event["kind"], event["data"]) for event in events]
    tools = [tool["name"] for tool in cell["setup"].get("tools", [])] + ["restart_session"]
    calls = [each for tool in tools for each in ({"tool": tool, "arguments": {}, "tokens": 3}, {"end": "ok"})]
    for middle in ([], calls):
        known = [each for each in moves if each is not None]
        yield "machine", lines([cell, *known[:1], *middle, *known[1:], {"text": "42"}, {}, {}])
    request = {
        "model": "m",
        "max_tokens": 9,
        "stream": True,
        "messages": [{"role": "user", "content": "?"}],
        "input": "?",
    }
    for http in (event["data"].get("response", {}).get("http") for event in events):
        if http and isinstance(http["body"], str):
            yield APIS[cell["setup"]["model"]["api"]], lines([http["status"], request]) + http["body"].encode()


def of_runs() -> Seeds:
    for run in (run for run in RUNS if run.name != "calculator"):
        stored, name = files(run), run.relative_to(PROJECT)
        listing = "".join(f"{len(content)} {file}\n" for file, content in stored.items())
        yield "pack", f"sealrun pack 1\n{listing}\n".encode() + b"".join(stored.values())
        for file, content in stored.items():
            if run.parent.name == "vectors":
                yield "journal", f"raw {name} {file}\n".encode() + content
            if "run.jsonl" in stored and file != "checkpoint" and not file.startswith("sources/"):
                yield "journal", f"sealed {name} {file}\n".encode() + content
            if "episodes/" in file:
                yield from of_episode(content)
    plain = b"sealrun pack 1\n2 run.jsonl\n\nx\n"
    frame = bytes.fromhex("28b52ffd20") + bytes([len(plain)]) + (len(plain) << 3 | 1).to_bytes(3, "little") + plain
    table = b"".join(word.to_bytes(4, "little") for word in (0x184D2A5E, 17, len(frame), len(plain), 1))
    yield "pack", frame + table + bytes.fromhex("00b1ea928f")
    margin = PROJECT / "journals/v1/margin"
    listed = json.loads((margin / "run.jsonl").read_text().splitlines()[1])["data"]["originals"]
    originals = map(json.loads, (margin / "blobs" / listed).read_text().splitlines())
    trial = {each["path"]: (margin / "blobs" / each["sha256"]).read_bytes() for each in originals}
    yield "import_margin", bundle(trial)
    yield "import_inspect", bundle({name: content for name, content in trial.items() if name.endswith(".eval")})


def of_examples() -> Seeds:
    for study in PROJECT.glob("examples/*/*.toml"):
        text = study.read_bytes()
        named = {name: content for name, content in files(study.parent).items() if name.encode() in text}
        yield (
            "study",
            bundle(
                {name: content[:4000] if name.endswith(".py") else content for name, content in named.items()}
                | {"study.toml": text}
            ),
        )
    small = {"tasks": {"path": "t.csv"}, "models": {"m": {"api": "custom"}}, "scorers": {"s": {"type": "match"}}}
    for name in ("study.json", "study.yaml"):
        yield "study", bundle({name: lines([small]), "t.csv": b"input,target\n?,1\n"})
    design = b"""[table]
task_count = 2
factors = { system = ["a", "b"] }
[[analysis.summaries]]
endpoint = "correct"
by = ["system"]
where = "correct >= 0"
[[analysis.contrasts]]
endpoint = "correct"
factor = "system"
left = "a"
right = "b"
"""
    rows = [{"task": task, "system": system, "correct": (task + ord(system)) % 2} for task in (1, 2) for system in "ab"]
    text = "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *(row.values() for row in rows)]).encode()
    tables = {"csv": text, "tsv": text.replace(b",", b"\t"), "jsonl": lines(rows), "json": lines([rows])}
    tables["parquet"] = (PROJECT / "fuzz/table.parquet").read_bytes()
    for ending, table in tables.items():
        yield "import_table", bundle({"study.toml": design, f"table.{ending}": table})


def of_shared() -> Seeds:
    for path in SHARED.glob("wire/*.response.*"):
        target = next((target for word, target in WORDS if word in path.name), "wire_chat")
        request = path.with_name(path.name.split(".")[0] + ".request.json")
        asked = loosely(request.read_text()) if request.exists() else {}
        yield target, lines([200, asked]) + path.read_bytes()
    for path in sorted(SHARED.glob("inspect/**/*.*")):
        yield "import_inspect", bundle({path.name: path.read_bytes()})
        log = loosely(path.read_bytes()) if path.suffix == ".json" else None
        log = log if isinstance(log, dict) else {}
        for sample in log.get("samples", [])[:2]:
            yield "import_inspect", bundle({"log.json": lines([log | {"samples": [sample]}])})
    for path in SHARED.glob("atif/**/*.json"):
        trial = {
            "trial_name": "t",
            "task_name": "a",
            "agent_info": {"name": "x"},
            "verifier_result": {"rewards": {"reward": 1}},
        }
        stats = {"evals": {"x__adhoc": {"metrics": [{"mean": 1}], "pass_at_k": {"1": 1}}}, "n_input_tokens": 1}
        job = {"j/result.json": lines([{"n_total_trials": 1, "stats": stats}]), "j/t/result.json": lines([trial])}
        yield "import_harbor", bundle({"trajectory.json": path.read_bytes()})
        yield "import_harbor", bundle(job | {"j/t/agent/trajectory.json": path.read_bytes()})
    for folder in {path.parent for path in SHARED.glob("lm-eval/**/results_*.json")}:
        few = {
            name: b"".join(text.splitlines(True)[:2]) if name.endswith("l") else text
            for name, text in files(folder).items()
        }
        yield "import_lm_eval", bundle(few)
    for path in SHARED.glob("tau-bench/*.json.gz"):
        for record in json.loads(gzip.decompress(path.read_bytes()))[:10]:
            yield "import_chat", bundle({"log.jsonl": lines([record | {"info": {}, "traj": record["traj"][1:8]}])})
    for journal in SHARED.glob("margin/**/events.jsonl"):
        yield "import_margin", bundle({f"m/sample_1/{name}": text for name, text in files(journal.parent).items()})


def of_notary() -> Seeds:
    run, place, upstream = "/runs/" + "a" * 32, "b" * 16 + ".1.2.3", "http://127.0.0.1:1/base"
    call = {"model": "m", "max_tokens": 1, "messages": [], "tools": [{"type": "function"}], "n": 1}
    shard = {"index": 1, "count": 2}
    opening = {"run": "a" * 32, "key": "c" * 64, "study": "s", "plan": "d" * 64, "registration": None, "shard": shard}
    for parts in (
        ("POST", f"{run}/call", f"{upstream}/v1/chat/completions", place, f"{place},{place}", json.dumps(call)),
        ("POST", f"{run}/call", "http://127.0.0.1:2/v1/messages", "check", "", json.dumps(call)),
        ("POST", f"{run}/call", f"{upstream}/responses/", "probe." + "e" * 32, "", '{"max_output_tokens": 5}'),
        ("GET", "/page", f"{upstream}/api/version", "", "", ""),
        ("GET", "/log/consistency/1/2", "", "", "", ""),
        ("GET", f"{run}/receipts/0", "", "", "", ""),
        ("POST", "/runs", "", "", "", json.dumps(opening)),
    ):
        yield "notary", "\n".join(parts).encode()


WORDS = [("responses", "wire_responses"), ("anthropic", "wire_anthropic"), ("messages", "wire_anthropic")]

for target, content in (*of_runs(), *of_examples(), *of_notary(), *of_shared()):
    folder = Path(sys.argv[1]) / target
    folder.mkdir(parents=True, exist_ok=True)
    if len(content) <= MAX_BYTES:
        (folder / hashlib.sha256(content).hexdigest()).write_bytes(content)
