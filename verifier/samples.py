"""Makes runs under the current rules, with a mock of a provider on loopback, for agree.py to compare and to mutate.

They have every kind of event, and every way to build on another run. Most of journals/v2 was made so.
"""

from __future__ import annotations

import copy
import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from checks.phrases import STOPS

Json = dict[str, Any]
# A status and a body. A body of text is a stream.
Response = tuple[int, Any]

REPO = Path(__file__).resolve().parent.parent
ERRORS = REPO / "crates" / "core" / "src" / "wire" / "errors.tsv"
# The run that has hundreds of responses, and is too large to mutate.
LARGE = "responses"
# That of the notary in vectors/.
NOTARY_SEED = b"\2" * 32
PATHS = {"openai-chat": "/chat/completions", "openai-responses": "/responses", "anthropic": "/messages"}

# ---- Responses


def chat(text: Any = "42", stop: str = "stop", calls: bool = False, **usage: Any) -> Response:
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [{"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
    choice = {"index": 0, "finish_reason": stop, "message": message}
    return 200, {"model": "m", "choices": [choice], "usage": {"prompt_tokens": 60, "completion_tokens": 5} | usage}


def claude(stop: str = "end_turn", **usage: Any) -> Response:
    call = {"type": "tool_use", "id": "c", "name": "look", "input": {}}
    content = [call if stop == "tool_use" else {"type": "text", "text": "42"}]
    counts = {"input_tokens": 60, "output_tokens": 5} | usage
    return 200, {"type": "message", "model": "m", "stop_reason": stop, "content": content, "usage": counts}


def response(status: str = "completed", **usage: Any) -> Response:
    output = [{"type": "message", "id": "i", "role": "assistant", "content": [{"type": "output_text", "text": "42"}]}]
    counts = {"input_tokens": 60, "output_tokens": 5} | usage
    return 200, {"model": "m", "status": status, "output": output, "usage": counts}


def error(message: str, status: int = 400, code: str | None = None) -> Response:
    return status, {"error": {"message": message, "code": code}}


def events_of(api: str, body: Json) -> list[Json]:
    if api == "openai-responses":
        return [{"type": "response.output_text.delta"}, {"type": "response.completed", "response": body}]
    if api == "openai-chat":
        choice = body["choices"][0]
        return [
            {"model": "m", "choices": [{"index": 0, "delta": choice["message"]}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": body["usage"]},
        ]
    return [
        {"type": "message_start", "message": body | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": body["content"][0]},
        {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": body["usage"]},
        {"type": "message_stop"},
    ]


def stream(events: list[Json]) -> Response:
    return 200, "".join(f"data: {json.dumps(event)}\n\n" for event in events)


CALL = chat("", "tool_calls", calls=True)
RESTART = 200, json.loads(json.dumps(CALL[1]).replace("look", "restart_session"))
BAD_CALL = error("Failed to call a function.", code="tool_use_failed")
TOO_LARGE = error("max_tokens is too large: 9000. This model supports at most 700 completion tokens")
OUTAGE = error("Gone for now.", 410)
RENAMED = 200, chat()[1] | {"model": "renamed"}
CACHED = claude(
    cache_read_input_tokens=7, cache_creation_input_tokens=30, cache_creation={"ephemeral_1h_input_tokens": 20}
)
COMPACTED = claude(iterations=[{"type": "compaction", "input_tokens": 900, "output_tokens": 40}])
REPLIES = {
    "openai-chat": [
        chat(prompt_tokens_details={"cached_tokens": 9, "cache_write_tokens": 4}, cost=0.0125),
        chat(total_tokens=95, completion_tokens_details={"reasoning_tokens": 30}, cost_in_usd_ticks=12345678),
        chat([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}], prompt_cache_hit_tokens=3),
        chat("", "content_filter", total_tokens=65),
        chat(stop="abort"),
        CALL,
    ],
    "openai-responses": [response(total_tokens=70, input_tokens_details={"cached_tokens": 9}), response("failed")],
    "anthropic": [CACHED, COMPACTED, claude("tool_use"), claude("pause_turn")],
}


def overflow(window: int, prompt: int) -> Response:
    return error(f"input length and `max_tokens` exceed context limit: {prompt} + 9000 > {window}")


# A request that has one of these keys in angle brackets gets its responses in turn, and then the last one again.
SCRIPTS: dict[str, list[Response]] = {
    "stream": [stream(events_of("openai-chat", CALL[1])), stream(events_of("openai-chat", chat(cost=0.01)[1]))],
    "too-large": [TOO_LARGE, CALL, chat()],
    "overflow": [CALL, overflow(900, 70), overflow(900, 600), CALL, chat()],
    "no-numbers": [error("Please reduce the length of the messages or completion.")] * 2 + [chat()],
    "too-small": [overflow(100, 90), error("max_tokens is below minimum value. Expected a value >= 20"), chat()],
    "report": [chat("", "tool_calls", True, completion_tokens=960), chat()],
    "field": [error("Unsupported parameter: 'seed'"), chat("no number here")],
    "filter": [error("Output blocked by content filtering policy")],
    "bad-call": [CALL, BAD_CALL, chat("", "malformed_function_call"), chat()],
    "bad-calls": [BAD_CALL],
    "reasoning": [chat(total_tokens=5000)],
    "broken-off": [chat(stop="abort"), chat()],
    "unknown-error": [error("The moon is full."), chat()],
    "unknown-filter": [error("Policy 7 forbids this.")],
    "unknown-stop": [chat(stop="tired")],
    "unknown-call": [chat("", "tired", calls=True), chat()],
    "cut-stream": [stream(events_of("openai-chat", chat()[1])[:-1])],
    "repeated-key": [(200, json.dumps(claude("tool_use")[1]).replace('"input": {}', '"input": {"a": 1, "a": 2}'))],
    "paused": [claude("pause_turn"), claude()],
    "vectors": [(200, {"data": [], "usage": {"prompt_tokens": 9, "total_tokens": 9}})],
    "seedless": [error("Unsupported parameter: 'seed'"), chat()],
    "rewrite": [overflow(900, 600), chat("Think first.")],
    "cache": [claude("tool_use"), CACHED],
    "compaction": [COMPACTED],
    "floor": [error("Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 2000")],
    "item": [response(total_tokens=70)],
    "shifted": [chat(prompt_tokens=5000)],
    "few-tokens": [chat(prompt_tokens=3)],
    "customer": [TOO_LARGE, chat(cost=0.002)],
    "agent": [BAD_CALL, overflow(900, 70), chat()],
    "claude": [CACHED],
    "compact": [response()],
    "outage": [CALL, OUTAGE, error("Bad gateway", 502), chat()],
    "always-fails": [error("The grammar broke.", 500)],
    "moved": [CALL, (200, chat()[1] | {"model": "another"}), chat()],
    "overrun": [chat(completion_tokens=9000)],
    "overrun-once": [chat(completion_tokens=99_000), chat()],
    "call-and-overrun": [chat("", "tool_calls", calls=True), chat(completion_tokens=99_000), chat()],
    "talk": [TOO_LARGE, chat("Hello."), chat(" "), chat("Go on."), chat("###STOP###")],
    "mute": [chat(" ")],
    "long": [CALL, CALL, CALL, error("The request exceeds the available context size."), chat("So far."), CALL, chat()],
    "restart": [CALL, RESTART, chat()],
    "locked-out": [CALL, error("Incorrect API key provided.", 401), CALL, chat()],
    "renamed": [CALL, RENAMED, chat()],
    "verdict": [TOO_LARGE, chat("verdict: 1")],
}


def variations(value: Any) -> Iterator[Any]:
    """The value with one part of it removed, or replaced by something else."""
    yield from (None, "", "x", 0, 7, 2**33, -1, [], {})
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        rest = copy.copy(value)
        del rest[key]
        yield rest
        for other in variations(value[key]):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


def many_responses(rng: random.Random, varied: int) -> Iterator[tuple[str, Response]]:
    """The errors that `audit` is tested on, in each place where one may come; statuses; stops; and flawed replies."""
    rows = [line.split("\t") for line in ERRORS.read_text().splitlines() if line and not line.startswith("#")]
    for number, code, _, message in rows:
        api = rng.choice(list(PATHS))
        failure = error(message, int(number), None if code == "-" else code)
        yield from ((api, each) for each in (failure, (200, failure[1]), stream([failure[1]])))
    for status in (201, 301, 308, *range(400, 432), 451, 498, 499, *range(500, 512), 520, 529, 599):
        yield "openai-chat", error("No more is said.", status)
        yield "anthropic", (200, {"error": {"message": "No more is said.", "code": status}})
    for word in (*STOPS, "tired", ""):
        yield "openai-chat", (200, chat(stop=word.upper())[1] | {"usage": None})
    flawed: list[tuple[str, Response]] = []
    for api, replies in REPLIES.items():
        for _, body in replies:
            events = events_of(api, body)
            yield from ((api, each) for each in ((200, body), stream(events), stream(events[:-1])))
            yield api, stream([*events[:-1], error("Overloaded")[1]])
            flawed += [(api, (200, each)) for each in variations(body) if isinstance(each, dict)]
            flawed += [(api, stream(each)) for each in variations(events) if isinstance(each, list)]
    yield from rng.sample(flawed, min(varied, len(flawed)))


class Mock(BaseHTTPRequestHandler):
    scripts: dict[str, list[Response]] = {}
    turns: Counter[str] = Counter()
    # An outage lasts for the next request too, which is the probe.
    is_down = False
    # From `RENAMED` on, every reply names that model.
    is_renamed = False

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.send(200, {"data": [{"id": "m", "max_model_len": 1000}]} if "/small/" in self.path else {})

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"])).decode()
        if Mock.is_down:
            Mock.is_down = False
            return self.send(*OUTAGE)
        key = request.partition("<<")[2].partition(">>")[0]
        usual = (
            claude() if self.path.endswith("messages") else response() if self.path.endswith("responses") else chat()
        )
        script = self.scripts.get(key, [usual])
        self.turns[key] += 1
        chosen = script[min(self.turns[key], len(script)) - 1]
        Mock.is_down = chosen is OUTAGE
        Mock.is_renamed |= chosen is RENAMED
        self.send(*(RENAMED if Mock.is_renamed else chosen))

    def send(self, status: int, body: Any) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if isinstance(body, str) else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


# ---- Runs

# An outside program, which sends the requests in requests.json.
PROGRAM = """import http.client, json, os, pathlib, urllib.parse
for path, body in json.loads(pathlib.Path(__file__).with_name("requests.json").read_text()):
    api = "ANTHROPIC" if path == "/messages" else "OPENAI"
    url = urllib.parse.urlsplit(os.environ[api + "_BASE_URL"] + ("/v1" if api == "ANTHROPIC" else "") + path)
    connection = http.client.HTTPConnection(url.netloc)
    connection.request("POST", url.path, json.dumps(body), {"authorization": "Bearer " + os.environ[api + "_API_KEY"]})
    connection.getresponse().read()
"""
TOOLS = """
[tools.look]
command = ["echo", "42"]
parameters = { type = "object", properties = {} }
stateless = true
[sandbox]
type = "none"
"""
LIMITS = "[limits]\ntokens = 1024\n"
FEW_CALLS = LIMITS + "tool_calls = 3\n"
INTERVENTION = """
[arms.plain]
baseline = true
[arms.told.intervention]
model = "writer"
prompt = "<<rewrite>>"
"""
JUDGING = 'prompt = "<<verdict>> {{ answer }}"\nrange = [0, 1]\n'
MEANINGS = '[meanings]\n"MOON" = "retry"\n"policy 7" = "refused"\n"tired" = "completed"\n'


def asking(key: str, model: str = "m", path: str = "/chat/completions", **more: Any) -> tuple[str, Json]:
    return path, {"model": model, "messages": [{"role": "user", "content": f"<<{key}>>"}], **more}


class Lab:
    """A folder in which `audit` runs, and finds no provider but the mock."""

    def __init__(self, audit: str, work: Path, out: Path, url: str) -> None:
        self.binary, self.work, self.out, self.url = shutil.which(audit) or audit, work, out, url
        self.token = ""

    def audit(self, command: str, exits: int = 0) -> None:
        """`@NAME` in the command stands for the folder of that run."""
        words = [str(self.out / word[1:]) if word[0] == "@" else word for word in command.split()]
        environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.work)}
        environment |= {"AUDIT_HOME": str(self.work / "home"), "AUDIT_NOTARY_TOKEN": self.token}
        environment |= {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        environment |= {f"{name}_API_KEY": f"mock-key-of-{name}-0123456789" for name in ("OPENAI", "ANTHROPIC")}
        done = subprocess.run(
            [os.path.abspath(self.binary), *words],
            cwd=self.work,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        if done.returncode != exits:
            raise RuntimeError(f"`audit {command}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")

    def model(self, name: str = "m", more: str = "", root: str = "") -> str:
        price = "price = { input = 2, output = 8, long = { above = 700, input = 3, output = 12 } }"
        return f'[models.{name}]\nbase_url = "{self.url}{root}/v1"\nmodel = "{name}"\n{price}\n{more}\n'

    def study(self, keys: str, *tables: str) -> None:
        Mock.turns.clear()
        rows = [
            {"id": key, "input": f"<<{key}>> What is six times seven? Say it in digits.", "target": "42"}
            for key in keys.split()
        ]
        (self.work / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        common = '[tasks]\npath = "tasks.jsonl"\n[scorers.right]\ntype = "numeric"\n'
        (self.work / "study.toml").write_text('name = "sample"\n' + "".join(tables) + common)

    def add(self, table: str) -> None:
        with (self.work / "study.toml").open("a") as study:
            study.write(table)

    def run(self, name: str, flags: str = "", exits: int = 0) -> None:
        self.audit(f"run study.toml -j 1 --out @{name} {flags}", exits)

    def program(self, *requests: tuple[str, Json]) -> None:
        Mock.turns.clear()
        (self.work / "program.py").write_text(PROGRAM)
        (self.work / "requests.json").write_text(json.dumps(requests))

    def event(self, name: str, kind: str, call: int) -> int:
        """The number of an event in the only episode of a run."""
        (journal,) = (self.out / name).glob("episodes/*/*")
        lines = map(json.loads, journal.read_text().splitlines())
        return int(next(line["seq"] for line in lines if line["kind"] == kind and line["data"]["call"] == call))


def own_agents(lab: Lab) -> None:
    lab.study(
        "too-large overflow no-numbers too-small report field", lab.model(), TOOLS, FEW_CALLS, "[budget]\ncost = 5\n"
    )
    lab.run("caps")
    lab.study(
        "stream filter bad-call bad-calls reasoning broken-off",
        '[agent]\non_invalid = "tell"\n',
        lab.model(),
        TOOLS,
        FEW_CALLS,
    )
    lab.run("blame")
    lab.study("cache compaction repeated-key paused", lab.model(more='api = "anthropic"'), TOOLS)
    lab.run("anthropic")
    lab.study("item floor", lab.model(more='api = "openai-responses"'), LIMITS)
    lab.run("smallest-cap", exits=3)
    lab.study("plain shifted few-tokens", lab.model(more='provider = "ollama"', root="/small"))
    lab.run("dropped-input")
    lab.study("cut-stream", lab.model(more='provider = "ollama"'), '[meanings]\n"before its end" = "invalid_output"\n')
    lab.run("silent-stream")
    lab.study("overflow", lab.model(), lab.model("writer", "agent = false"), TOOLS, FEW_CALLS, INTERVENTION)
    lab.run("intervention")
    lab.study("too-large", lab.model(), TOOLS, FEW_CALLS)
    lab.run("source")
    lab.audit(f"fork @source --study study.toml --at {lab.event('source', 'generation_started', 3)} --out @fork")
    lab.add(lab.model("judged", "agent = false") + judge("judged"))
    lab.audit("rescore @source --study study.toml --out @rescore")
    study = lab.work / "study.toml"
    study.write_text("seeds = [0, 1]\n" + study.read_text())
    lab.run("reuse", "--reuse @rescore")
    shutil.rmtree(lab.out / "source")


def judge(name: str) -> str:
    return f'[scorers.{name}]\ntype = "judge"\nmodel = "{name}"\n{JUDGING}'


def standing_scores(lab: Lab) -> None:
    """Cells that are reused with one judge's scores, so that only another judge is asked."""
    lab.study("plain", lab.model(), lab.model("old", "agent = false"), judge("old"))
    lab.run("judged-once")
    lab.add(lab.model("new", "agent = false") + judge("new"))
    lab.run("judged-twice", "--reuse @judged-once")


def workspaces(lab: Lab) -> None:
    """The study's own programs: a set-up, a teardown, an observer, an intervention, a scorer and a program cell."""
    scripts = '[workspace]\nsetup = "touch made"\nteardown = "true"\n'
    observer = '[observe]\ncommand = ["echo", "{\\"size\\": 1}"]\nmetrics = ["size"]\n'
    arms = '[arms.plain]\nbaseline = true\n[arms.told.intervention]\nplace = "append"\ncommand = ["echo", "Think."]\n'
    scorer = '[scorers.checked]\ntype = "command"\ncommand = ["sh", "-c", "exit 7"]\nfail_codes = [1]\nprobe = false\n'
    tables = lab.model(), TOOLS, LIMITS + "sessions = 2\n", scripts, observer, arms
    lab.study("restart", *tables, scorer)
    lab.run("scoring-failure", exits=3)
    shutil.copytree(lab.out / "scoring-failure", lab.out / "workspace")
    lab.study("restart", *tables, scorer.replace("exit 7", "exit 0"))
    lab.audit("amend @workspace --study study.toml --reason repaired")
    lab.run("workspace", "--resume")
    lab.run("workspace-reused", "--reuse @workspace")
    lab.study("plain", lab.model(), TOOLS, scripts.replace("touch made", "false"))
    lab.run("no-environment", exits=3)
    lab.study("locked-out", lab.model(), TOOLS.replace("stateless = true", ""))
    lab.run("interrupted", exits=3)
    lab.run("interrupted", "--resume")
    program = {"command": ["echo", json.dumps({"metrics": {"auc": 0.5}})], "metrics": ["auc"]}
    study = {"name": "sample", "program": program, "sandbox": {"type": "none"}}
    (lab.work / "program.json").write_text(json.dumps(study))
    lab.audit("run program.json --out @program")


def sharing(lab: Lab) -> None:
    """A registered study in shards, their merge, a rescore of that, and a copy without its targets."""
    lab.study("plain too-large", lab.model(), TOOLS, FEW_CALLS)
    lab.audit("register study.toml --out registration.json")
    for shard in (1, 2):
        lab.run(f"shard-{shard}", f"--registration registration.json --shard {shard}/2")
    lab.audit("merge @shard-1 @shard-2 --out @merged")
    lab.audit("rescore @merged --study study.toml --out @merged-rescored")
    lab.audit("pack @merged-rescored --public --accept --withhold-targets --out withheld.zst")
    lab.audit("unpack withheld.zst --out @withheld")


def conversations(lab: Lab) -> None:
    models = lab.model() + lab.model("person", "agent = false")
    state = '[tools.dump]\ncommand = ["echo", "{}"]\nstate = true\n'
    lab.study("too-large", models, TOOLS, state, '[user]\nmodel = "person"\nprompt = "<<talk>> ###STOP###"\n')
    lab.add("[budget]\ncost = 5\n")
    lab.run("user")
    lab.audit(f"fork @user --study study.toml --at {lab.event('user', 'generation_started', 3)} --out @user-fork")
    lab.study("plain", models, '[user]\nmodel = "person"\nprompt = "<<mute>> ###STOP###"\n')
    lab.run("user-failure", exits=3)
    long_output = TOOLS.replace('["echo", "42"]', '["seq", "100"]\nmax_output_bytes = 200')
    for context in ("drop", "summarize"):
        lab.study("long", f'[agent]\ncontext = "{context}"\n', lab.model(), long_output)
        lab.run(context)
    # A GIF of one pixel.
    (lab.work / "dot.gif").write_bytes(b"GIF89a\1\0\1\0\x80\0\0" + bytes(6) + b",\0\0\0\0\1\0\1\0\0\2\2D\1\0;")
    lab.study("too-large", lab.model(), TOOLS.replace('["echo", "42"]', '["cat", "dot.gif"]'))
    lab.run("pictures")


def unexplained_endings(lab: Lab) -> None:
    lab.study("unknown-error unknown-filter plain unknown-stop unknown-call", lab.model(), TOOLS, FEW_CALLS)
    lab.run("unexplained", exits=3)
    shutil.copytree(lab.out / "unexplained", lab.out / "explained")
    lab.add(MEANINGS)
    lab.audit("amend @explained --study study.toml --reason documented")
    lab.run("explained", "--resume")
    lab.audit("disclose @explained --cells unknown-error unknown-stop --out @disclosure")
    Mock.turns.clear()
    lab.run("declared")


def bad_days(lab: Lab) -> None:
    lab.study("outage moved plain", lab.model(), TOOLS, FEW_CALLS)
    lab.run("outage", exits=3)
    lab.run("outage", "--resume")
    lab.study("renamed", lab.model(), TOOLS)
    lab.run("model-changed", exits=3)
    lab.add('[analysis]\nwaive = { model = "The alias moves." }\n')
    lab.audit("amend @model-changed --study study.toml --reason accepted")
    lab.run("model-changed", "--resume")
    Mock.is_renamed = False
    lab.study("always-fails plain", lab.model(more="patience = 0.1"), '[scorers.exact]\ntype = "match"\n')
    lab.run("given-up", exits=3)
    repaired = '[scorers.exact]\ntype = "includes"\n[meanings]\n"grammar broke" = "invalid_output"\n'
    lab.study("always-fails plain", lab.model(more="patience = 0.1"), repaired)
    lab.audit("amend @given-up --study study.toml --reason documented")
    lab.run("given-up", "--resume")
    lab.study("overrun plain", lab.model(), LIMITS, "[budget]\ntokens = 4000\n")
    lab.run("overrun", exits=3)
    lab.study("call-and-overrun", lab.model(), TOOLS, "[budget]\ncost = 5\n")
    lab.run("reused")
    agent = '[agent]\ncommand = ["python3", "program.py"]\nfiles = ["requests.json"]\n'
    lab.study("plain", agent, lab.model(), '[sandbox]\ntype = "none"\n')
    lab.program(asking("outage"), asking("outage"))
    lab.run("outside-outage")
    lab.program(asking("plain"), asking("overrun-once"))
    lab.run("outside-reused")


def outside_programs(lab: Lab) -> None:
    agent = '[agent]\ncommand = ["python3", "program.py"]\nfiles = ["requests.json"]\nroles = { customer = "small" }\n'
    lab.study(
        "roles",
        agent,
        lab.model(),
        lab.model("small", "agent = false"),
        LIMITS,
        '[sandbox]\ntype = "none"\n[budget]\ncost = 5\n',
    )
    turns = [asking("customer", "customer"), asking("agent", max_tokens=100), asking("agent"), asking("plain", "small")]
    lab.program(*turns, asking("seedless"))
    lab.run("roles")
    lab.program(asking("plain"), asking("plain", "another"))
    lab.run("undeclared-model", "--fail-fast", exits=3)
    upload, compaction = asking("plain", path="/files"), asking("compact", path="/responses/compact")
    lab.program(
        asking("claude", path="/messages", max_tokens=50), upload, compaction, asking("customer"), asking("plain")
    )
    lab.audit("record --tokens 4000 --per-call-tokens 1000 --price 2,8 --out @recording -- python3 program.py")
    place = lab.event("recording", "request_started", 3)
    lab.audit(f"fork @recording --at {place} --model other --out @recording-fork -- python3 program.py")
    lab.program(asking("vectors", path="/embeddings"), asking("plain"), asking("plain", max_tokens=9000), compaction)
    lab.audit("record --cost 0.01 --price 2,8 --out @cost-limit -- python3 program.py")


def all_responses(lab: Lab, seed: int, varied: int) -> None:
    responses = list(many_responses(random.Random(seed), varied))
    Mock.scripts |= {str(number): [each] for number, (_, each) in enumerate(responses)}
    lab.program(*(asking(str(number), path=PATHS[api]) for number, (api, _) in enumerate(responses)))
    lab.audit(f"record --price 2,8 --out @{LARGE} -- python3 program.py")


def table(lab: Lab) -> None:
    (lab.work / "table.csv").write_text("task,right\na,1\nb,0\n")
    analysis = '[analysis.endpoints]\nright = { range = [0, 1] }\n[[analysis.summaries]]\nendpoint = "right"\n'
    (lab.work / "study.toml").write_text('name = "sample"\n[table]\n' + analysis)
    lab.audit("import table table.csv --study study.toml --out @table")


def logs(lab: Lab) -> None:
    """The originals of a stored import, imported again."""
    stored = REPO / "journals" / "v1" / "margin"
    imported = json.loads((stored / "run.jsonl").read_text().splitlines()[1])["data"]
    for original in map(json.loads, (stored / "blobs" / imported["originals"]).read_text().splitlines()):
        path = lab.work / "logs" / original["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(stored / "blobs" / original["sha256"], path)
    lab.audit("import margin logs --out @logs")


def model_scan(lab: Lab) -> None:
    """An import of a chat log, and a model's reading of it."""
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}]
    (lab.work / "chat.jsonl").write_text(json.dumps({"task_id": "a", "reward": 1, "messages": messages}))
    (lab.work / "verdicts.jsonl").write_text(json.dumps({"replies": ["VERDICT: NO"]}))
    (lab.work / "reader.toml").write_text('[models.reader]\napi = "scripted"\npath = "verdicts.jsonl"\n')
    lab.audit("import chat chat.jsonl --out @chat")
    lab.audit("scan @chat --ask rude=Rude? --study reader.toml --out @model-scan")


def judged(lab: Lab) -> None:
    """A panel and a pairwise judge, and a model's labels of a sample."""
    tasks = [{"id": f"t{number}", "input": f"Task {number}?", "target": "42"} for number in range(6)]
    (lab.work / "judged.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    replies = {"agent": "42", "a": "verdict: correct", "b": "verdict: incorrect", "c": "verdict: first"}
    for name, reply in replies.items():
        (lab.work / f"{name}.jsonl").write_text(json.dumps({"replies": [reply] * 2}))
    study = {
        "tasks": {"path": "judged.jsonl"},
        "models": {name: {"api": "scripted", "path": f"{name}.jsonl", "agent": name == "agent"} for name in replies},
        "arms": {"plain": {"baseline": True}, "brief": {"append_system": "Be brief."}},
        "scorers": {
            "better": {"type": "pairwise", "model": "c", "against": {"arm": "plain"}},
            "right": {"type": "judge", "models": ["a", "b"], "join": "min"},
        },
        "analysis": {"labels": {"rated": {"cells": 4, "score": "right"}}, "summaries": [{"endpoint": "right"}]},
    }
    (lab.work / "judged.json").write_text(json.dumps(study))
    lab.audit("run judged.json --out @panel")
    lab.audit("rescore @panel --study judged.json --out @pairwise")
    lab.audit("label @panel --progress progress.jsonl --to sheet.csv")
    items = re.findall(r"^item-\w+", (lab.work / "sheet.csv").read_text(), re.MULTILINE)
    (lab.work / "filled.csv").write_text("item,label\n" + "".join(f"{item},correct\n" for item in items))
    lab.audit("label @panel --progress progress.jsonl --from filled.csv --model script --out @labelled")


def notarized(lab: Lab) -> None:
    """Runs through a notary: with errors and streams, in shards, with a picture, and of an outside program."""
    desk = lab.work / "desk"
    desk.mkdir()
    (desk / "signing.key").write_text(f"SEALRUN-PRIVATE-KEY-{NOTARY_SEED.hex()}")
    notary = [os.path.abspath(lab.binary), "notary"]
    lab.token = subprocess.run([*notary, "token", f"--dir={desk}"], capture_output=True, text=True, check=True).stdout
    serve = [*notary, "serve", f"--dir={desk}", f"--upstream={lab.url}", "--listen=127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            through = f"--notary-url {next(iter(server.stdout or ())).split()[1]}"
            lab.study("stream too-large broken-off filter", lab.model(), TOOLS, FEW_CALLS)
            lab.run("notarized", through)
            for shard in (1, 2):
                lab.run(f"notarized-shard-{shard}", f"{through} --shard {shard}/2")
            lab.audit("merge @notarized-shard-1 @notarized-shard-2 --out @notarized-merged", 3)
            lab.audit("rescore @notarized --study study.toml --out @notarized-rescored", 3)
            shutil.copy(ERRORS.parents[3] / "run" / "src" / "run" / "grey.png", lab.work)
            (lab.work / "tasks.jsonl").write_text(json.dumps({"input": "What?", "image": "grey.png", "target": "42"}))
            study = lab.work / "study.toml"
            study.write_text(study.read_text().replace("[tasks]", '[tasks]\nimages = "image"'))
            lab.run("notarized-picture", through)
            lab.program(asking("stream"), asking("plain"), asking("plain"), asking("cache", path="/messages"))
            lab.audit(f"record {through} --tokens 5000 --out @notarized-program -- python3 program.py")
        finally:
            server.kill()


def make(audit: str, work: Path, out: Path, seed: int, varied: int = 600) -> None:
    """Writes each run into a folder below `out`, and their key to `signer.pub` there."""
    for folder in (work, out):
        folder.mkdir(parents=True, exist_ok=True)
    Mock.scripts = dict(SCRIPTS)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        lab = Lab(audit, work.resolve(), out.resolve(), f"http://127.0.0.1:{server.server_port}")
        try:
            own_agents(lab)
            standing_scores(lab)
            workspaces(lab)
            sharing(lab)
            conversations(lab)
            unexplained_endings(lab)
            bad_days(lab)
            outside_programs(lab)
            all_responses(lab, seed, varied)
            table(lab)
            logs(lab)
            model_scan(lab)
            judged(lab)
            notarized(lab)
        finally:
            server.shutdown()
    created = json.loads((out / "table" / "run.jsonl").read_text().splitlines()[0])
    (out / "signer.pub").write_text(created["data"]["key"] + "\n")
