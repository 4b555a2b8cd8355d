#!/usr/bin/env python3
"""A second verifier of sealrun's evidence, written from docs/format.md and not from the Rust.

    python3 verifier/verify.py RUN --trust KEY_OR_FILE [--json]

It judges integrity, signer, completeness and accounting of a run's folder or a disclosure, and exits with 0 if they
hold, 1 if one fails, 3 if one is unproved, and 2 if the input can't be read. It needs Python 3.11 and `cryptography`.

It leaves to `audit`:

- replay: that each request, tool call, decision and score follows from what came before, that the arms are balanced,
  and that models and code didn't drift. That goes for a run's sources too;
- registration: the registration's blob is only hashed, and no timestamp or registry is read;
- an import's derivation: that its rows and events are what its originals give;
- that a derived plan differs from its source's only as a fork or a rescore may;
- whether `input_tokens` or `cost` left no room for work, which takes a request that was never sent; why an outside
  program's request was refused; the hash of its forwarded body (`sent`); whether it may reserve 2^21 of input; and
  how much input a fork's edits add to it;
- the shape of those parts of a plan that the four properties don't read, such as its analysis;
- packs, revoked keys, and the lines of an `allowed_signers` that have options, which are not trusted here.

After some groundwork, the sections follow those of the specification. The last one ties them together.
"""

from __future__ import annotations

import argparse
import base64
import copy
import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]
# Counters compare a missing count as 0, just as the format leaves it out.
Counts = Counter[str]
MIB = 1 << 20

# ---- Findings and verdicts

PROPERTIES = ("integrity", "signer", "completeness", "accounting")
BOOKS = ("completeness", "accounting")
CODES = {
    ("integrity", "fails"): """malformed_line broken_chain bad_signature malformed_event malformed_plan missing_file
        changed_blob bad_checkpoint changed_journal unexpected_file irregular_file bad_disclosure import_mismatch
        bad_source""",
    ("integrity", "unproved"): "torn_tail stale_checkpoint unknown_format",
    ("signer", "unproved"): "unknown_signer",
    ("completeness", "fails"): """missing_episode unexpected_episode wrong_episode forbidden_attempt run_out_of_order
        forbidden_amendment no_preflight""",
    ("completeness", "unproved"): "incomplete_run disclosure shard",
    ("accounting", "fails"): "ledger_mismatch budget_exceeded",
    ("replay", "unproved"): "unknown_rules unknown_kind",
}
MEANING = {code: meaning for meaning, codes in CODES.items() for code in codes.split()}


class Breach(Exception):
    """A broken rule: the finding's code, and a message."""


class Unfollowable(Exception):
    """What follows rests on evidence that already has a finding."""


def need(condition: object, code: str, message: str) -> None:
    if not condition:
        raise Breach(code, message)


def ledger(condition: object, message: str) -> None:
    need(condition, "ledger_mismatch", message)


def order(condition: object, message: str) -> None:
    need(condition, "run_out_of_order", message)


@dataclass
class Report:
    findings: list[dict[str, str]] = field(default_factory=list)
    unfollowed: set[str] = field(default_factory=set)
    signers: set[str] = field(default_factory=set)
    imported: bool = False
    root: str | None = None

    def add(self, code: str, file: str, message: str) -> None:
        about, verdict = MEANING[code]
        self.findings.append({"code": code, "property": about, "verdict": verdict, "file": file, "message": message})

    @contextmanager
    def checking(self, file: str, *dependents: str) -> Iterator[None]:
        """Ends the block at its first breach, which leaves the properties that depend on the rest of it unproved."""
        try:
            yield
            return
        except Breach as breach:
            self.add(breach.args[0], file, breach.args[1])
        except Unfollowable:
            pass
        except OSError:
            raise
        except Exception as error:  # Evidence that no rule foresaw must not pass, or end in a traceback.
            self.add("malformed_event", file, f"it can't be followed: {error!r}")
        self.unfollowed.update(dependents)

    def verdict(self, about: str) -> str:
        found = {finding["verdict"] for finding in self.findings if finding["property"] == about}
        if "fails" in found:
            return "fails"
        if found or about in self.unfollowed:
            return "unproved"
        return "not_applicable" if self.imported and about in BOOKS else "holds"

    def verdicts(self) -> dict[str, str]:
        return {about: self.verdict(about) for about in PROPERTIES}

    def exit_code(self) -> int:
        found = {*self.verdicts().values(), *(finding["verdict"] for finding in self.findings)}
        return 1 if "fails" in found else 3 if "unproved" in found else 0


# ---- Encodings and keys

FIELD = 2**255 - 19
ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
SMALL_ORDER_Y = {0, 1, FIELD - 1, ORDER_8, FIELD - ORDER_8}
SSH_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"


def sha(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def unbase64(text: str) -> bytes:
    """Gives nothing for any spelling but the canonical one."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return b""
    return data if base64.b64encode(data).decode() == text else b""


def check_signature(key: str, signature: bytes, message: str) -> None:
    for point in (bytes.fromhex(key), signature[:32]):
        y = int.from_bytes(point, "little") % 2**255 % FIELD
        need(y not in SMALL_ORDER_Y, "bad_signature", "the key or the signature is empty or of small order")
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, message.encode())
    except InvalidSignature:
        raise Breach("bad_signature", "it is not signed by the run's key") from None


def fingerprint(key: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(SSH_PREFIX + key).digest()).decode().rstrip("=")


def trusted(argument: str) -> set[str]:
    """The fingerprints of a key, of a fingerprint, or of a file of them."""
    found = set()
    for line in (Path(argument).read_text() if os.path.isfile(argument) else argument).splitlines():
        line = line.strip()
        if re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}", line):
            found.add(line)
        elif re.fullmatch(r"[0-9a-f]{64}", line):
            found.add(fingerprint(bytes.fromhex(line)))
        elif match := re.match(r"(?:[^#\s=]+\s+)?ssh-ed25519\s+(\S+)", line):
            key = unbase64(match[1])
            if key[:-32] == SSH_PREFIX:
                found.add(fingerprint(key[-32:]))
    if not found:
        raise ValueError(f"no Ed25519 key in {argument}")
    return found


def parse(text: bytes | str, code: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        need(len(dict(pairs)) == len(pairs), code, "a JSON key is repeated")
        return dict(pairs)

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        text = text if isinstance(text, str) else text.decode()
        return json.loads(text, object_pairs_hook=unique, parse_constant=refuse)
    except (ValueError, RecursionError):
        raise Breach(code, "it is not JSON") from None


def is_too_wide(text: bytes) -> bool:
    bare = re.sub(rb'"(?:[^"\\]|\\.)*+"', b"", text) if len(text) > 2**22 else b""
    return bare.count(b",") + bare.count(b"{") > 2**22


def lenient(text: bytes | str) -> Json:
    """What a server or a program sent may be anything, so this gives an empty object for what is not one."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def members(text: str) -> Iterator[tuple[str, int, int]]:
    """Each key of a compact JSON object, and where its value is spelled."""
    decode, end = json.JSONDecoder().raw_decode, 0
    while text[end] != "}" and text[end + 1] != "}":
        key, colon = decode(text, end + 1)
        _, end = decode(text, colon + 1)
        yield key, colon + 1, end


def spelled(text: str, *path: str) -> str:
    for key in path:
        text = next((text[start:end] for name, start, end in members(text) if name == key), "")
    return text


# ---- Shapes, from schemas/
#
# `name:type` is a field, which `name?:type` may leave out, and `...` allows others. A type is another entry, one of
# SCALARS, a `[list]`, a `{map}` or else a literal string, and `|` separates choices.

SCALARS = {"Digest": "[0-9a-f]{64}", "Id": "[0-9a-f]{32}", "CellId": "[0-9a-f]{16}", "str": "(?s).*"}
BINDING = "format:u32 key:Digest run:Id plan:Digest origin:executed|observed|imported"
ATTEMPT = "cell:CellId attempt:u32 salt:Id"
RUN_EVENTS = {
    "run_created": f"{BINDING} registration?:Digest|null shard?:Shard|null salt:Id",
    "run_started": "revision:Revision waiver?:str|null budget?:Budget rates?:{Rate} jobs:u32 endpoints:{Url} salt:Id",
    "run_paused": "reason:Pause salt:Id",
    "probe_started": "model:str reserved:Reservation request:Digest salt:Id",
    "probe_finished": "response?:[u16|Digest]|null usage:Spend salt:Id",
    "preflight": "models:{Identity} servers:{Digest} sandbox?:str|null waived?:bool problem?:str|null salt:Id",
    "attempt_started": ATTEMPT,
    "grant": f"{ATTEMPT} requests:u64 spent:Amount total:Budget",
    "attempt_paused": f"{ATTEMPT} lines:u64 head:Digest",
    "attempt_ended": f"{ATTEMPT} lines:u64 head:Digest status:Status usage:Spend",
    "amended": "plan:Digest reason:str outcomes:u64 revision:Revision salt:Id",
    "imported": "name:str source:Digest rules:u32 rows:u64 table:Digest revision:Revision salt:Id",
    "logs_imported": "harness:inspect|margin|harbor|lm-eval rules:u32 originals:Digest revision:Revision salt:Id",
    "sample_sealed": f"{ATTEMPT} lines:u64 head:Digest",
    "merged": "shards:[MergedShard] waiver?:str|null salt:Id",
    "run_closed": "scored:u64 unscored?:u64 reason?:str|null salt:Id",
}
EPISODE_EVENTS = {
    "episode_started": f"{BINDING} attempt:u32 rules:u32 rescores?:bool cell:Cell models?:{{Identity}}",
    "environment_ready": """workspace?:Digest|null rebuilt?:Digest|null setup?:ToolResult|null
        observed?:ProgramResult|null servers?:{Payload} models?:{Identity}""",
    "environment_failed": "error:str masked?:bool",
    "intervention_finished": "elapsed_ms:u64 result:ProgramResult",
    "intervened": "on:input|system before:Digest after:Digest at:u64 removed:Payload inserted:Payload",
    "generation_started": "call:u64 try:u64 phase:work|report|intervention|judge reserved:Reservation request:Delta",
    "generation_finished": """call:u64 try:u64 elapsed_ms:u64 response:Http|NotSent|Rejected|Lost|Cancelled|crashed
        masked?:bool settlement:Settlement usage?:Usage|null""",
    "request_started": "call:u64 request:Asked edits?:{any} replaced?:[u64] sent?:Digest|null reserved:Reservation",
    "request_finished": "call:u64 elapsed_ms:u64 answer:Answer settlement:Settlement usage?:Usage|null",
    "request_refused": "call:u64 request:Asked reason:Rejection message:str",
    "request_inherited": "call:u64 request:Asked from:u64 answer:Answer",
    "tool_admitted": "call:u64 try:u64 name:str arguments:Payload",
    "tool_denied": "call:u64 name:str reason:Denial charged:bool",
    "tool_finished": "call:u64 try:u64 elapsed_ms:u64 result:ToolResult",
    "session_reset": "call:u64 try:u64 elapsed_ms:u64 session:u64 before?:Digest|null after?:Digest|null",
    "report_started": "limit:tokens|tool_calls|model_calls|input_tokens|cost",
    "program_started": "...",
    "program_finished": "elapsed_ms:u64 result:ProgramResult artifacts?:{Payload}",
    "interrupted": "...",
    "workspace_saved": "tree:Digest diff:Payload changes:Payload omitted?:u64 masked?:bool",
    "outcome": "status:Status reason?:str answer:Payload",
    "scorer_finished": "scorer:str try:u64 result:ProgramResult",
    "scored": "scorer:str try:u64 scores:{number}",
    "scoring_failed": "scorer:str try:u64 error:str masked?:bool",
    "torn_down": "result:ToolResult",
    "episode_ended": "status:Status reason?:str totals:Totals",
}
SAMPLE_EVENTS = {
    "sample_started": f"""{BINDING} attempt:u32 rules:u32 cell:CellId task:str model:str arm:str seed:u64 file:str
        input:str target:str limits:{{number}}""",
    "message_logged": "role:system|user|assistant|tool text:str calls?:[Call] answers?:str",
    "generation_logged": """model?:str scoring?:bool messages?:u64|null cap?:u64|null text?:str reasoning?:str
        calls?:[Call] stop?:str usage?:Usage|null cost_nanos?:u64|null error?:str|null""",
    "tool_logged": "id?:str name?:str arguments?:str output?:str error?:str|null denial?:str|null",
    "reset_logged": "session:u64",
    "note_logged": "about:str text:str",
    "score_logged": "name:str value:number|null logged:str explanation?:str",
    "sample_ended": """status:Status reason?:str answer:str usage:Usage|null cost_nanos:u64|null seconds:number|null
        counters?:{u64}""",
}
PARTS = {
    "Shard": "index:u32 count:u32",
    "MergedShard": "run:Id root:Digest",
    "Revision": "version:str build:str commit:str|null dirty:bool|null",
    "Budget": "tokens?:u64|null input_tokens?:u64|null cost_nanos?:u64|null",
    "Amount": "tokens:u64 input_tokens:u64 cost_nanos:u64",
    "Rate": "requests_per_minute?:u64|null tokens_per_minute?:u64|null concurrency?:u32|null",
    "Url": "base_url:str api_key_env?:str|null timeout_ms:u64 patience_ms:u64",
    "Identity": """version?:str|null model?:str|null revision?:str|null context_tokens?:u64|null loaded?:[str]|null
        details?:{str}""",
    "Reservation": "output_tokens:u64 input_tokens:u64 cost_nanos?:u64",
    "Usage": "input_tokens:u64 output_tokens:u64 cached_tokens?:u64 cache_write_tokens?:u64 reasoning_tokens?:u64",
    "Spend": """model_calls:u64 input_tokens:u64 output_tokens:u64 cached_tokens:u64 reasoning_tokens:u64 cost_nanos:u64
        unsettled_calls:u64 unsettled_tokens:u64 unsettled_input_tokens:u64 unsettled_cost_nanos:u64""",
    "Totals": """usage:Spend intervention_usage?:Spend inherited_usage?:Spend judge_usage?:Spend intervention_ms?:u64
        tool_calls:u64 verification_runs:u64 sessions:u64 violations:u64 elapsed_ms:u64""",
    "Blob": "blob:Digest bytes:u64",
    "Delta": "keep:u64 append:Payload sha256:Digest",
    "Http": "http:HttpAnswer",
    "HttpAnswer": "status:u16 body:Payload retry_after_ms?:u64|null attachments?:{Payload}",
    "NotSent": "not_sent:Error",
    "Rejected": "rejected:Error",
    "Lost": "lost:Error",
    "Error": "error:str",
    "Cancelled": "cancelled:Confirmed",
    "Confirmed": "confirmed:bool",
    "Asked": "method:str path:str body:Body oversized?:bool abandoned?:bool masked?:bool",
    "Body": "base?:u64|null ranges?:[[u64]] text:Payload sha256:Digest",
    "Answer": """end:whole|not_sent|lost|hung_up|crashed error?:str status?:u16|null headers?:{str} body:Payload
        usage_withheld?:bool masked?:bool""",
    "ToolResult": "end:End output:Payload cut_bytes?:u64 masked?:bool refused_generations?:u64",
    "ProgramResult": "end:End code?:i32|null stdout:Payload stderr:Payload cut_bytes?:u64 masked?:bool",
    "Cell": "id:CellId seed:u64 task:Task setup:Setup texts?:{any}|null",
    "PlannedCell": "id:CellId setup:u64 seed:u64 texts?:{any}|null fingerprint:Digest",
    "Study": "seeds:[u64] max_attempts:u32 targets:Digest derived?:Derived|null ...",
    "Derived": "run:Id root:Digest files?:Digest|null fork?:Fork|null",
    "Fork": "cell:CellId attempt:u32 call:u64 ...",
    "Task": "id:str input:str target:Digest ...",
    "Setup": "model:Model arm:str tools:[Tool] limits:Limits on_invalid:end|tell scorers:[Scorer] ...",
    "Model": "name:str api:openai-chat|openai-responses|anthropic model:str min_cap:u64 price?:Price|null ...",
    "Price": "input:u64 cached_input:u64 cache_write:u64 output:u64",
    "Tool": "name:str verification:bool ...",
    "Scorer": "name:str metrics?:[str] kind:any",
    "Limits": """tokens:u64 report_tokens:u64 per_call_tokens:u64 tool_calls:u64 sessions:u64
        verification_runs?:u64|null time_ms?:u64|null model_calls?:u64|null input_tokens?:u64|null
        cost_nanos?:u64|null""",
    "Call": "id:str name:str arguments:str",
    "Original": "path:str sha256:Digest bytes:u64",
    "Disclosure": "lines:[Proven] targets:[str]",
    "Proven": "line:str proof:[Digest]",
}
RETRIABLE = ("interrupted", "infrastructure_failure")
NO_OUTCOME = (*RETRIABLE, "intervention_failure", "program_failure")
EXHAUSTED = ("tokens_exhausted", "context_exhausted", "time_exhausted")
SCORED = ("completed", "truncated", "invalid_output", "refused", *EXHAUSTED)
VIOLATIONS = ("unknown_tool", "broken_arguments", "cut", "report_phase")
CHOICES = {
    "Payload": "str|Blob",
    "Status": "|".join((*SCORED, *NO_OUTCOME, "scoring_failure")),
    "Pause": "signal|unavailable|blocked|preflight|budget|stop_after|changed_file|failure_streak|failures",
    "Settlement": "settled|released|unsettled",
    "Rejection": "tokens|model_calls|input_tokens|cost|unmeterable|too_large|diverged|abandoned|failed",
    "Denial": "|".join((*VIOLATIONS, "tool_calls", "verification_runs", "sessions", "abandoned")),
    "End": "ok|error|timeout|limit|cancelled|cancelled_unconfirmed|broken|crashed",
}
INTEGERS = {"u16": range(2**16), "u32": range(2**32), "u64": range(2**64), "i32": range(-(2**31), 2**31)}
BUILT_IN = {"null": (type(None),), "bool": (bool,), "number": (int, float)}


def has_fields(value: Any, shape: str, blobs: list[Json]) -> bool:
    """Also adds the payloads that name a blob to `blobs`."""
    if not isinstance(value, dict):
        return False
    fields = dict(word.split(":") for word in shape.split() if word != "...")
    types = {name.rstrip("?"): kind for name, kind in fields.items()}
    return all(name in value for name in fields if not name.endswith("?")) and all(
        has_type(item, types[name], blobs) if name in types else shape.endswith("...") for name, item in value.items()
    )


def has_type(value: Any, kind: str, blobs: list[Json]) -> bool:
    if "|" in kind and len(choices := re.findall(r"\[.*\]|\{.*\}|[^|]+", kind)) > 1:
        return any(has_type(value, choice, blobs) for choice in choices)
    if kind[0] == "[":
        return isinstance(value, list) and all(has_type(item, kind[1:-1], blobs) for item in value)
    if kind[0] == "{":
        return isinstance(value, dict) and all(has_type(item, kind[1:-1], blobs) for item in value.values())
    if kind in INTEGERS:
        return type(value) is int and value in INTEGERS[kind]
    if kind in SCALARS:
        return isinstance(value, str) and bool(re.fullmatch(SCALARS[kind], value))
    if kind in BUILT_IN:
        return type(value) in BUILT_IN[kind]
    if kind in CHOICES:
        return has_type(value, CHOICES[kind], blobs)
    if kind == "Blob" and isinstance(value, dict):
        blobs.append(value)
    return has_fields(value, PARTS[kind], blobs) if kind in PARTS else kind in ("any", value)


def shaped(value: Any, kind: str, code: str) -> Any:
    need(has_type(value, kind, []), code, f"it doesn't have the shape `{kind}`")
    return value


# ---- The folder

IGNORED = (".DS_Store", "Thumbs.db", ".gitattributes")


class Folder:
    """A run's regular files, and which of them the evidence has named."""

    def __init__(self, path: Path, report: Report) -> None:
        self.path, self.report = path, report
        self.files: set[str] = set()
        self.named: set[str] = set()
        self.sources: set[str] = set()
        self.scan("")

    def scan(self, below: str) -> None:
        for entry in sorted(os.scandir(self.path / below), key=lambda entry: entry.name):
            name = below + entry.name
            if name == ".git" or (entry.name in IGNORED and not entry.is_dir(follow_symlinks=False)):
                continue
            if entry.is_file(follow_symlinks=False):
                self.files.add(name)
            elif not entry.is_dir(follow_symlinks=False) or name.count("/") > 8:
                self.report.add("irregular_file", name, "it is a link, a device or a folder that is too deep")
            elif below == "sources/":
                self.sources.add(name)
            else:
                self.scan(name + "/")

    def read(self, name: str, code: str = "missing_file") -> bytes:
        need(name in self.files, code, f"{name} is not there")
        self.named.add(name)
        return (self.path / name).read_bytes()

    def blob(self, digest: str) -> bytes:
        data = self.read(f"blobs/{digest}")
        need(sha(data) == digest, "changed_blob", f"the blob {digest} doesn't hash to its name")
        return data

    def payload(self, payload: str | Json) -> bytes:
        if isinstance(payload, str):
            return payload.encode()
        data = self.blob(payload["blob"])
        need(len(data) == payload["bytes"] <= 64 * MIB, "changed_blob", "a payload doesn't have its stated size")
        return data

    def check_nothing_else(self, is_open: bool) -> None:
        for name in sorted((self.files | self.sources) - self.named):
            if is_open and name.endswith(".partial"):
                continue
            # Evidence that couldn't be followed may well name a blob.
            if re.fullmatch("blobs/[0-9a-f]{64}", name) and (is_open or self.report.unfollowed):
                with self.report.checking(name):
                    self.blob(name.removeprefix("blobs/"))
                continue
            code = "unexpected_episode" if name.startswith("episodes/") else "unexpected_file"
            self.report.add(code, name, "nothing names it")


# ---- Journals

ENVELOPE = re.compile(
    rb'\{"seq":(0|[1-9][0-9]{0,19}),"prev":"([0-9a-f]{64})","at":"([0-9TZ:.+-]{1,64})",'
    rb'"kind":"([a-z_]{1,64})","data":(\{.*\})\}'
)


@dataclass
class Line:
    raw: bytes
    seq: int
    prev: str
    at: str
    kind: str
    data: Json


def read_line(raw: bytes) -> Line:
    match = ENVELOPE.fullmatch(raw)
    if not match or len(raw) > 16 * MIB:
        raise Breach("malformed_line", "a line is not spelled as the format requires")
    if match[4] == b"seal":
        need(re.fullmatch(rb'\{"sig":"[A-Za-z0-9+/]{86}=="\}', match[5]), "malformed_line", "a seal is misspelled")
    data = parse(match[5], "malformed_event")
    return Line(raw, int(match[1]), match[2].decode(), match[3].decode(), match[4].decode(), data)


def has_a_hole(tail: bytes) -> bool:
    """A crash can leave zero bytes anywhere in the batch that was being written, but no batch after it."""
    seal = re.search(rb'"kind":"seal","data":\{"sig":"[A-Za-z0-9+/]{86}=="\}\}\n', tail)
    return b"\0" in tail and (not seal or seal.end() == len(tail))


def read_journal(content: bytes) -> tuple[list[Line], Breach | None, bool]:
    """The lines up to the last seal that the chain reaches, what is wrong with any rest, and whether that is torn."""
    *whole, unended = content.split(b"\n")
    lines: list[Line] = []
    sealed, damage, chained = 0, None, False
    try:
        for raw in whole:
            line = read_line(raw)
            prev = sha(lines[-1].raw) if lines else "0" * 64
            need((line.seq, line.prev) == (len(lines), prev), "broken_chain", f"line {len(lines)} doesn't follow")
            lines.append(line)
            if line.kind == "seal":
                sealed = len(lines)
        chained = True
        need(not unended and sealed == len(lines) > 0, "changed_journal", "it doesn't end in a seal")
    except Breach as breach:
        damage = breach
    del lines[sealed:]
    if lines:
        check_seal(lines[0], lines[-1])
    tail = content[sum(len(line.raw) + 1 for line in lines) :]
    return lines, damage, len(tail) <= 64 * MIB and (chained or has_a_hole(tail))


def check_seal(first: Line, seal: Line) -> None:
    need(shaped(first.data.get("format"), "u32", "malformed_event") == 1, "unknown_format", "the format is not 1")
    key = shaped(first.data.get("key"), "Digest", "malformed_event")
    message = f"sealrun seal v1\n{sha(first.raw)}\n{seal.seq}\n{seal.prev}\n{seal.at}\n"
    check_signature(key, unbase64(seal.data["sig"]), message)


def events(lines: list[Line], shapes: dict[str, str], folder: Folder) -> list[Line]:
    """The lines that are no seals, once each has its shape and its payloads."""
    found = [line for line in lines if line.kind != "seal"]
    for line in found:
        blobs: list[Json] = []
        need(line.kind in shapes, "unknown_kind", f"line {line.seq} is of the unknown kind `{line.kind}`")
        need(not is_too_wide(line.raw.partition(b',"data":')[2]), "malformed_event", f"line {line.seq} is too wide")
        need(has_fields(line.data, shapes[line.kind], blobs), "malformed_event", f"line {line.seq} is misshapen")
        for payload in blobs:
            folder.payload(payload)
    return found


# ---- The checkpoint

CHECKPOINT = re.compile(r"((sealrun/[0-9a-f]{32})\n(0|[1-9][0-9]{0,19})\n(\S{44})\n)\n— \2 (\S{92})\n")


def node(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def left_size(size: int) -> int:
    return 1 << ((size - 1).bit_length() - 1)


def merkle_root(lines: list[Line]) -> bytes:
    if len(lines) <= 1:
        return node(b"\0", lines[0].raw) if lines else node()
    left = left_size(len(lines))
    return node(b"\1", merkle_root(lines[:left]), merkle_root(lines[left:]))


def proven_root(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    need(index < size and bool(proof) == (size > 1), "bad_disclosure", "a proof doesn't fit its line's place")
    if size == 1:
        return node(b"\0", leaf)
    left = left_size(size)
    if index < left:
        return node(b"\1", proven_root(leaf, index, left, proof[:-1]), proof[-1])
    return node(b"\1", proof[-1], proven_root(leaf, index - left, size - left, proof[:-1]))


def read_checkpoint(folder: Folder, created: Json) -> tuple[int, bytes]:
    match = CHECKPOINT.fullmatch(folder.read("checkpoint").decode(errors="replace"))
    if not match or match[2] != f"sealrun/{created['run']}":
        raise Breach("bad_checkpoint", "it is malformed, or another run's")
    root, stamp = unbase64(match[4]), unbase64(match[5])
    need((len(root), len(stamp)) == (32, 68), "bad_checkpoint", "its base64 is malformed")
    key_id = node(match[2].encode(), b"\n\1", bytes.fromhex(created["key"]))[:4]
    need(stamp[:4] == key_id, "bad_signature", "it names another key")
    check_signature(created["key"], stamp[4:], match[1])
    return int(match[3]), root


# ---- The plan and the targets


@dataclass
class Plan:
    digest: str
    study: Json
    cells: dict[str, Json] = field(default_factory=dict)
    models: dict[str, Json] = field(default_factory=dict)

    @property
    def origin(self) -> str:
        if self.study.get("table") or self.study.get("logs"):
            return "imported"
        return "observed" if any(cell["setup"].get("agent") for cell in self.cells.values()) else "executed"


def can_split(plan: Plan, count: int) -> bool:
    tasks = {cell["task"]["id"] for cell in plan.cells.values()}
    return 1 <= count <= min(len(tasks), 10_000) and not plan.study.get("derived")


def part_of(plan: Plan, shard: Json | None) -> Plan:
    if not shard:
        return plan
    order(can_split(plan, shard["count"]) and 1 <= shard["index"] <= shard["count"], "there is no such shard")
    tasks = list(dict.fromkeys(cell["task"]["id"] for cell in plan.cells.values()))
    own = set(tasks[shard["index"] - 1 :: shard["count"]])
    cells = {name: cell for name, cell in plan.cells.items() if cell["task"]["id"] in own}
    return Plan(plan.digest, plan.study, cells, plan.models)


def blob_lines(data: bytes) -> list[str]:
    lines = data.removesuffix(b"\n").split(b"\n") if data else []
    fits = len(data) <= 1024 * MIB and not any(len(line) >= 192 * MIB or is_too_wide(line) for line in lines)
    need(fits, "malformed_plan", "a list of lines is too large")
    return [line.decode() for line in lines]


def cell_id(setup_text: str, seed: int, task_id: str) -> str:
    setup, point = json.loads(setup_text), spelled(setup_text, "point") or "{}"
    axes = "".join(sorted(f"{axis}={point[start:end]}\n" for axis, start, end in members(point)))
    return sha(f"sealrun cell v1\n{setup['model']['name']}\n{setup['arm']}\n{seed}\n{axes}\n{task_id}".encode())[:16]


def models_of(setup: Json) -> list[Json]:
    judges = [dig(scorer, "kind", "judge", "model") for scorer in setup["scorers"]]
    others = [dig(setup, "intervention", "by", "model", "model"), *judges]
    return [setup["model"], *(shaped(model, "Model", "malformed_plan") for model in others if model)]


def read_plan(folder: Folder, digest: str) -> Plan:
    first, *rest = blob_lines(folder.blob(digest))
    plan = Plan(digest, shaped(dig(parse(first, "malformed_plan"), "study"), "Study", "malformed_plan"))
    setups: list[str] = []
    tasks: list[str] = []
    for text in rest:
        line = shaped(parse(text, "malformed_plan"), "{any}", "malformed_plan")
        if list(line) == ["setup"] and not tasks:
            setup = shaped(line["setup"], "Setup", "malformed_plan")
            plan.models |= {model["name"]: model for model in models_of(setup)}
            setups.append(text)
        elif list(line) == ["task"]:
            shaped(line["task"], "Task", "malformed_plan")
            tasks.append(text)
        elif list(line) == ["cell"] and tasks:
            add_cell(plan, text, setups, tasks[-1])
        else:
            need(list(line) == ["files"], "malformed_plan", "a line is unknown or out of place")
    expected = len(tasks) * len(setups) * len(plan.study["seeds"])
    need(len(plan.cells) == expected, "malformed_plan", "it doesn't have a cell for each task, set-up and seed")
    return plan


def add_cell(plan: Plan, text: str, setups: list[str], task_line: str) -> None:
    cell = shaped(json.loads(text)["cell"], "PlannedCell", "malformed_plan")
    seed, task = cell["seed"], json.loads(task_line)["task"]
    need(cell["setup"] < len(setups) and seed in plan.study["seeds"], "malformed_plan", "a cell is off the grid")
    setup_line = setups[cell["setup"]]
    parts = f"{sha(setup_line.encode())}\n{sha(task_line.encode())}\n{seed}\n{spelled(text, 'cell', 'texts')}"
    need(cell.pop("fingerprint") == sha(parts.encode()), "malformed_plan", "a cell's fingerprint is wrong")
    need(cell["id"] == cell_id(spelled(setup_line, "setup"), seed, task["id"]), "malformed_plan", "an id is wrong")
    need(cell["id"] not in plan.cells, "malformed_plan", "a cell is repeated")
    plan.cells[cell["id"]] = cell | {"task": task} | json.loads(setup_line)


# ---- Completeness


@dataclass
class Attempt:
    cell: Json
    number: int
    plan: str
    rescores: bool = False
    budget: Json = field(default_factory=dict)
    preflights: list[Json] = field(default_factory=list)
    heads: list[Json] = field(default_factory=list)
    grants: list[Json] = field(default_factory=list)
    end: Json = field(default_factory=dict)

    @property
    def status(self) -> str:
        return str(self.end.get("status", ""))


def journal_name(cell: str, attempt: int) -> str:
    return f"episodes/{cell[:2]}/{cell}.{attempt}.jsonl"


def unamendable(cell: Json) -> object:
    task = {key: value for key, value in cell["task"].items() if key not in ("target", "labels")}
    scores = sorted(name for scorer in cell["setup"]["scorers"] for name in scorer.get("metrics") or [scorer["name"]])
    return cell | {"task": task, "setup": cell["setup"] | {"scorers": scores}}


class History:
    """The fold over the events of run.jsonl. A method with the name of a kind takes that event's data."""

    def __init__(self, run: Run, plan: Plan) -> None:
        self.run, self.plan = run, plan
        self.attempts: dict[str, list[Attempt]] = {}
        self.running = self.cleared = self.closed = False
        self.models: Json = {}
        self.budget = Budget(run.report)

    def follow(self, line: Line) -> None:
        order(not self.closed and hasattr(self, line.kind), f"`{line.kind}` can't come at line {line.seq}")
        getattr(self, line.kind)(line.data)

    def expect(self, condition: object, code: str, message: str) -> None:
        """For a breach after which the event still has its meaning."""
        if not condition:
            self.run.report.add(code, "run.jsonl", message)

    def open_attempt(self, data: Json) -> Attempt:
        attempts = self.attempts.get(data["cell"], [])
        order(len(attempts) == data["attempt"] > 0 and not attempts[-1].end, "an event is of no open attempt")
        return attempts[-1]

    def scored(self) -> int:
        return sum(attempts[-1].status in SCORED for attempts in self.attempts.values())

    def run_started(self, data: Json) -> None:
        self.running, self.cleared = True, False
        self.budget.start(data.get("budget", {}))

    def run_paused(self, data: Json) -> None:
        order(self.running, "a run that is not running is paused")
        self.running = False

    def probe_started(self, data: Json) -> None:
        self.run.folder.blob(data["request"])
        order(self.running, "a probe starts while the run is not running")
        self.budget.probe_started(data)

    def probe_finished(self, data: Json) -> None:
        status, digest = data.get("response") or (None, None)
        body = self.run.folder.blob(digest) if digest else b""
        order(self.running and self.budget.probe, "a probe finishes that has not started")
        self.budget.probe_finished(data, self.plan, status, body)

    def preflight(self, data: Json) -> None:
        order(self.running, "a preflight comes while the run is not running")
        self.cleared = data.get("problem") is None
        self.models = data["models"]
        for *_, attempt in self.attempts.values():
            if not attempt.end:
                attempt.preflights.append(self.models)
                self.budget.check_regranted(attempt)

    def attempt_started(self, data: Json) -> None:
        need(data["cell"] in self.plan.cells, "unexpected_episode", "an attempt is at no planned cell")
        order(self.running, "an attempt starts while the run is not running")
        need(self.cleared, "no_preflight", "an attempt starts without a preflight")
        earlier = [attempt.status for attempt in self.attempts.get(data["cell"], [])]
        order(data["attempt"] == len(earlier) + 1, "a cell's attempts don't count from 1")
        self.expect(may_follow(earlier, self.plan.study["max_attempts"]), "forbidden_attempt", "a cell is run again")
        cell, rescores = self.plan.cells[data["cell"]], "scoring_failure" in earlier
        attempt = Attempt(cell, data["attempt"], self.plan.digest, rescores, self.budget.bounds, [self.models])
        self.attempts.setdefault(data["cell"], []).append(attempt)

    def grant(self, data: Json) -> None:
        order(self.running, "a grant comes while the run is not running")
        self.budget.grant(self.open_attempt(data), data)

    def attempt_paused(self, data: Json) -> None:
        self.open_attempt(data).heads.append(data)

    def attempt_ended(self, data: Json) -> None:
        attempt = self.open_attempt(data)
        order(self.running, "an attempt ends while the run is not running")
        need(self.cleared, "no_preflight", "an attempt ends without a preflight")
        attempt.heads.append(data)
        attempt.end = data
        self.budget.hold((data["cell"], data["attempt"]), amount(Counter(data["usage"])))

    def amended(self, data: Json) -> None:
        old, self.plan, self.cleared = self.plan, read_plan(self.run.folder, data["plan"]), False
        self.run.check_targets(self.plan)
        if shard := self.run.created.get("shard"):
            self.plan = part_of(self.plan, shard)
            before, after = ((plan.study | {"max_attempts": 0}, plan.cells) for plan in (old, self.plan))
            self.expect(before == after, "forbidden_amendment", "a shard changes more than `max_attempts`")
        underived = not (old.study.get("derived") or self.plan.study.get("derived"))
        order(underived and old.origin == self.plan.origin, "a derived plan or the origin is amended")
        outcomes = 0
        for cell, attempts in self.attempts.items():
            outcomes += any(attempt.end and attempt.status not in NO_OUTCOME for attempt in attempts)
            free = all(attempt.status in RETRIABLE for attempt in attempts)
            both = [plan.cells[cell] for plan in (old, self.plan) if cell in plan.cells]
            kept = len(both) == 2 and (free or unamendable(both[0]) == unamendable(both[1]))
            self.expect(kept, "forbidden_amendment", f"the cell {cell} was run, and is dropped or changed")
        self.expect(data["outcomes"] >= outcomes, "forbidden_amendment", "an amendment understates the outcomes")

    def run_closed(self, data: Json) -> None:
        self.closed = True
        self.run.check_close(data, self.scored(), len(self.plan.cells))


def may_follow(earlier: list[str], max_attempts: float) -> bool:
    if earlier and earlier[-1] == "infrastructure_failure":
        return earlier.count("infrastructure_failure") < max_attempts
    return not earlier or earlier[-1] in ("interrupted", "scoring_failure")


def check_heads(lines: list[Line], heads: list[Json], is_open: bool) -> None:
    for head in heads:
        there = 0 < head["lines"] <= len(lines) and sha(lines[head["lines"] - 1].raw) == head["head"]
        need(there, "changed_journal", "it doesn't have the head that run.jsonl records")
    last = heads[-1]["lines"] if heads else 0
    need(is_open or len(lines) == last, "changed_journal", "it goes on after its last head")


def check_binding(first: Line, kind: str, created: Json, expected: Json, code: str = "wrong_episode") -> None:
    expected = {key: created[key] for key in ("key", "run", "origin")} | expected
    need(first.kind == kind, code, f"it doesn't begin with `{kind}`")
    for key, value in expected.items():
        # As JSON, since Python takes `true`, `1` and `1.0` for equal.
        same = json.dumps(first.data.get(key), sort_keys=True) == json.dumps(value, sort_keys=True)
        need(same, code, f"its `{key}` is not this attempt's")


# ---- Episodes


def spliced(text: bytes, ranges: list[list[int]], base: bytes) -> bytes:
    body, done = bytearray(), 0
    for before, start, length in ranges:
        fits = done <= before <= len(text) and start + length <= len(base) and len(body) + length <= 32 * MIB
        ledger(fits, "a request's ranges don't fit its base")
        body += text[done:before] + base[start : start + length]
        done = before
    return bytes(body + text[done:])


def checked_request(request: bytes, delta: Json) -> bytes:
    whole = sha(request) == delta["sha256"] and len(request) <= 32 * MIB
    ledger(whole, "a request doesn't have its hash")
    return request


# ---- Accounting: a response's usage

Settlement = tuple[str, Counts]
RELEASED: Settlement = ("released", Counter())
UNSETTLED: Settlement = ("unsettled", Counter())
APIS = {"/chat/completions": "openai-chat", "/responses": "openai-responses", "/messages": "anthropic"}


def settle(api: str, status: int, body: bytes, several: bool = False) -> Settlement:
    if status in (408, 409):
        return RELEASED if b"insufficient_quota" in body or b"credit balance is too low" in body else UNSETTLED
    if 300 <= status < 500 or status in (503, 529):
        return RELEASED
    if status != 200 or is_too_wide(body):
        return UNSETTLED
    is_stream = body.lstrip().startswith((b"data:", b"event:", b"id:", b"retry:", b":"))
    try:
        reply = assemble(api, stream_events(body)) if is_stream else lenient(body)
        usage = reply_usage(api, reply, several)
    except (AttributeError, KeyError, TypeError):  # A server's malformed reply is no fault of the evidence.
        return UNSETTLED
    return UNSETTLED if usage is None else ("settled", usage)


def stream_events(body: bytes) -> list[Json]:
    found = []
    for block in re.sub(rb"\r\n?", b"\n", body.lstrip()).split(b"\n\n")[:-1]:
        lines = block.split(b"\n")
        data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
        if data == b"[DONE]":
            break
        if data:
            found.append(lenient(data) or {"error": "not JSON"})
    return found


def assemble(api: str, stream: list[Json]) -> Json:
    """As much of the reply that a stream stands for as bears on its usage."""
    if any(event.get("error") is not None or event.get("type") == "error" for event in stream):
        return {}
    if api == "openai-chat":
        return assemble_chat(stream)
    if api == "anthropic":
        return assemble_anthropic(stream)
    ends = ("response.completed", "response.incomplete", "response.failed")
    return next((event["response"] for event in stream if event.get("type") in ends), {})


def assemble_chat(stream: list[Json]) -> Json:
    choices: dict[int, Json] = {}
    usage = None
    for event in stream:
        usage = event.get("usage") or usage
        for part in event.get("choices") or []:
            choice = choices.setdefault(part.get("index", 0), {"message": {}, "finish_reason": None})
            choice["message"] |= {key: value for key, value in (part.get("delta") or {}).items() if value}
            choice["finish_reason"] = part.get("finish_reason") or choice["finish_reason"]
    return {"choices": list(choices.values()), "usage": usage}


def assemble_anthropic(stream: list[Json]) -> Json:
    content, usage, stopped = [], {}, False
    for event in stream:
        match event.get("type"):
            case "message_start":
                usage = event["message"]["usage"] | {"output_tokens": None}
            case "content_block_start" | "content_block_delta":
                content.append(event.get("content_block") or event["delta"])
            case "message_delta":
                usage |= {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                stopped = stopped or bool(dig(event, "delta", "stop_reason"))
            case "message_stop" if stopped:
                return {"content": content, "usage": usage}
    return {}


def says_anything(parts: list[Json]) -> bool:
    texts = ("content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "summary")
    return any(part.get(key) for part in parts for key in (*texts, "tool_calls", "name"))


def reply_parts(api: str, reply: Json, several: bool) -> Any:
    if api == "anthropic":
        return reply["content"]
    if api == "openai-responses":
        return reply["output"] if reply.get("status") in (None, "completed", "incomplete") else None
    choices = reply["choices"]
    ended = all(choice["finish_reason"] not in (None, "error", "abort") for choice in choices)
    return [choice["message"] for choice in choices] if ended and (len(choices) == 1 or several and choices) else None


def reply_usage(api: str, reply: Json, several: bool) -> Counts | None:
    parts, stated = reply_parts(api, reply, several), reply["usage"]
    if reply.get("error") is not None or not isinstance(parts, list):
        return None
    asked, given = ("prompt", "completion") if api == "openai-chat" else ("input", "output")
    usage = {"input_tokens": stated[f"{asked}_tokens"], "output_tokens": stated[f"{given}_tokens"]}
    if api == "anthropic":
        usage["cached_tokens"] = stated.get("cache_read_input_tokens") or 0
        usage["cache_write_tokens"] = stated.get("cache_creation_input_tokens") or 0
        usage["reasoning_tokens"] = dig(stated, "output_tokens_details", "thinking_tokens") or 0
        usage["input_tokens"] += usage["cached_tokens"] + usage["cache_write_tokens"]
    else:
        usage["cached_tokens"] = dig(stated, f"{asked}_tokens_details", "cached_tokens") or 0
        usage["cache_write_tokens"] = dig(stated, f"{asked}_tokens_details", "cache_write_tokens") or 0
        usage["reasoning_tokens"] = dig(stated, f"{given}_tokens_details", "reasoning_tokens") or 0
        if stated.get("total_tokens") not in (None, usage["input_tokens"] + usage["output_tokens"]):
            return None
    return Counter(usage) if is_possible(usage) and (usage["output_tokens"] or not says_anything(parts)) else None


def is_possible(usage: Json) -> bool:
    return (
        all(type(count) is int and 0 <= count <= 2**32 for count in usage.values())
        and usage.get("cached_tokens", 0) + usage.get("cache_write_tokens", 0) <= usage["input_tokens"]
        and usage.get("reasoning_tokens", 0) <= usage["output_tokens"]
    )


def route(request: Json) -> str:
    """An outside program's request is of an API, `free`, or `other`."""
    path = request["path"].partition("?")[0].removeprefix("/anthropic").removeprefix("/v1")
    if request["method"] != "POST":
        return "free" if request["method"] == "GET" and path.startswith("/models") else "other"
    return "free" if path in ("/messages/count_tokens", "/responses/input_tokens") else APIS.get(path, "other")


def settle_answer(api: str, answer: Json, body: bytes) -> Settlement:
    status, whole = answer.get("status"), answer["end"] == "whole"
    if api == "free" or (status is None and answer["end"] == "not_sent"):
        return RELEASED
    if status is None:
        return UNSETTLED
    if api != "other" or not 200 <= status < 300:
        return settle(api, status, body, several=whole)
    stated = lenient(body).get("usage")
    asked = dig(stated, "input_tokens")
    usage = {
        "input_tokens": dig(stated, "prompt_tokens") if asked is None else asked,
        "output_tokens": dig(stated, "output_tokens") or dig(stated, "completion_tokens") or 0,
    }
    return ("settled", Counter(usage)) if whole and is_possible(usage) else UNSETTLED


# ---- Accounting: costs


def usage_cost(price: Json | None, usage: Counts) -> int:
    cached, written = usage["cached_tokens"], usage["cache_write_tokens"]
    fresh = usage["input_tokens"] - cached - written
    tokens = {"input": fresh, "cached_input": cached, "cache_write": written, "output": usage["output_tokens"]}
    return -(-sum(count * price[kind] for kind, count in tokens.items()) // 10**6) if price else 0


def reservation(price: Json | None, input_tokens: int, output_tokens: int) -> Counts:
    dearest = price and price | {"input": max(price["input"], price["cached_input"], price["cache_write"])}
    reserved = Counter(input_tokens=input_tokens, output_tokens=output_tokens)
    return reserved + Counter(cost_nanos=usage_cost(dearest, reserved))


def spend(settlement: Settlement, price: Json | None, reserved: Counts) -> Counts:
    """What a request adds to the books."""
    how, usage = settlement
    if how == "settled":
        tokens = Counter({kind: count for kind, count in usage.items() if kind != "cache_write_tokens"})
        return tokens + Counter(model_calls=1, cost_nanos=usage_cost(price, usage))
    if how == "released":
        return Counter()
    return Counter(
        unsettled_calls=1,
        unsettled_tokens=reserved["output_tokens"],
        unsettled_input_tokens=reserved["input_tokens"],
        unsettled_cost_nanos=reserved["cost_nanos"],
    )


def amount(books: Counts) -> Counts:
    return Counter(
        tokens=books["output_tokens"] + books["unsettled_tokens"],
        input_tokens=books["input_tokens"] + books["unsettled_input_tokens"],
        cost_nanos=books["cost_nanos"] + books["unsettled_cost_nanos"],
    )


def bounded(limits: Json) -> Json:
    return {name: limit for name, limit in limits.items() if limit not in (None, 2**53 - 1)}


def within(counts: Counts, bounds: Json) -> bool:
    return all(counts[name] <= bound for name, bound in bounds.items())


# ---- Accounting: the books


def messages_size(request: bytes) -> int:
    # Latin-1 keeps each byte at its offset.
    return next(end - 1 for key, _, end in members(request.decode("latin-1")) if key in ("messages", "input"))


def caps_of(request: Json) -> list[int]:
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return [request[name] for name in names if type(request.get(name)) is int]


@dataclass
class Books:
    """What a fork inherits."""

    usage: Counts = field(default_factory=Counter)
    intervention_usage: Counts = field(default_factory=Counter)
    counts: Counts = field(default_factory=lambda: Counter(sessions=1))
    phase_used: int = 0
    calls: int = 0


@dataclass
class Request:
    api: str
    price: Json | None
    reserved: Counts
    phase: str = "outside"
    size: int = 0


class Episode:
    """The fold over one journal. A method with the name of a kind takes that event's data."""

    def __init__(self, folder: Folder, started: Json, inheritance: Books | None) -> None:
        self.folder, self.inheritance = folder, inheritance
        self.setup, task = started["cell"]["setup"], started["cell"]["task"]
        self.limits = bounded(self.setup["limits"])
        self.agent = self.setup.get("agent")
        tools = self.setup["tools"] + [tool["own"] for tool in task.get("tools") or [] if "own" in tool]
        self.verifying = {tool["name"] for tool in tools if tool["verification"]}
        self.verifying |= {name for server in self.setup.get("servers", []) for name in server.get("verification", [])}
        self.books = Books()
        self.judge_usage: Counts = Counter()
        self.inherited_usage: Counts = Counter()
        self.phase = "work"
        self.worked = self.overran = self.judge_overran = False
        self.last_call = (inheritance.calls if inheritance else 0, 2**64)
        self.unanswered: set[tuple[int, int]] = set()
        self.request = b""
        self.bodies: dict[int, bytes] = {}
        self.last_settled: tuple[int, int] | None = None  # Its input, and its size.
        self.open: dict[int, Request] = {}
        self.done_scorers: set[str] = set()
        self.status = ""
        # For forks of this episode, the books by call. For the budget, each request's amount, and the attempt's
        # amounts since each request.
        self.before: dict[int, Books] = {}
        self.asked: list[Counts] = []
        self.amounts: list[list[Counts]] = [[Counter()]]

    def follow(self, line: Line) -> None:
        try:
            ledger(not self.status and line.kind != "episode_started", "it is outside the episode")
            self.number(line)
            if hasattr(self, line.kind):
                getattr(self, line.kind)(line.data)
            if "elapsed_ms" in line.data:
                self.tick(line)
        except Breach as breach:
            raise Breach(breach.args[0], f"line {line.seq}, `{line.kind}`: {breach.args[1]}") from None

    def number(self, line: Line) -> None:
        this = (line.data.get("call", 0), line.data.get("try", 1))
        if line.kind in ("generation_finished", "tool_finished", "session_reset"):
            ledger(this in self.unanswered, "it answers no open call")
            self.unanswered.remove(this)
        elif "call" in line.data and line.kind != "request_finished":
            call, tries = self.last_call
            ledger(this in ((call + 1, 1), (call, tries + 1)), "its call or its try is out of turn")
            ledger(self.agent or not self.unanswered, "another call is open")
            self.last_call = this
            if line.kind in ("generation_started", "tool_admitted"):
                self.unanswered.add(this)

    def tick(self, line: Line) -> None:
        data, clock = line.data, self.books.counts["elapsed_ms"]
        still = line.kind == "tool_finished" and data["result"]["end"] == "crashed"
        if line.kind == "generation_finished":
            still = data["settlement"] != "settled" and dig(data, "response", "cancelled") is None
        ledger(data["elapsed_ms"] == clock if still else data["elapsed_ms"] >= clock, "the clock is wrong")
        self.books.counts["elapsed_ms"] = data["elapsed_ms"]

    def own_usage(self) -> Counts:
        return self.books.usage - self.inherited_usage + self.judge_usage

    def held(self) -> Counts:
        """The open reservations, as if they were unsettled."""
        return sum((spend(UNSETTLED, None, request.reserved) for request in self.open.values()), Counter())

    def has_left(self, name: str, wanted: int = 1) -> bool:
        used = self.books.usage[name] + self.books.counts[name]
        return name not in self.limits or used + wanted <= self.limits[name]

    def tokens_left(self) -> int:
        limits = self.setup["limits"]
        share: int = limits["report_tokens"] if self.phase == "report" else limits["tokens"] - limits["report_tokens"]
        return share - self.books.phase_used

    def no_room_for_work(self, limit: str) -> bool:
        match limit:
            case "tokens":
                return bool(self.tokens_left() < self.setup["model"]["min_cap"])
            case "tool_calls":
                return self.worked and not self.has_left(limit)
            case "model_calls":
                return not self.has_left(limit, 2 if self.worked and self.limits["report_tokens"] else 1)
        return ("cost_nanos" if limit == "cost" else limit) in self.limits

    def price(self, model: object, own: bool) -> Json | None:
        listed = dig(self.agent, "prices", model) if isinstance(model, str) else None
        price: Json | None = listed or (self.setup["model"].get("price") if own else None)
        return price

    def generator(self, phase: str) -> Json:
        """The `model` that generates in a phase, and its own `tokens`."""
        if phase == "judge":
            waiting = [scorer for scorer in self.setup["scorers"] if scorer["name"] not in self.done_scorers]
            found = dig(waiting[0], "kind", "judge") if waiting else None
        elif phase == "intervention":
            found = dig(self.setup, "intervention", "by", "model")
        else:
            found = {"model": self.setup["model"], "tokens": 2**64} if phase == self.phase else None
        ledger(found, f"the phase can't be `{phase}`")
        return dict(found or {})

    def start(self, call: int, request: Request, data: Json) -> None:
        ledger(Counter(data["reserved"]) == request.reserved, f"it must reserve {dict(request.reserved)}")
        self.open[call] = request
        self.asked.append(amount(request.reserved))
        self.amounts.append([amount(self.own_usage() + self.held())] if request.phase == "outside" else [])

    def opened(self, call: int) -> Request:
        ledger(call in self.open, "its call is not open")
        return self.open.pop(call)

    def finish(self, request: Request, settlement: Settlement, data: Json) -> None:
        ledger((data["settlement"], Counter(data.get("usage"))) == settlement, "it is not settled as its response is")
        ledger((data.get("usage") is not None) == (settlement[0] == "settled"), "only a settled response has a usage")
        books = self.judge_usage if request.phase == "judge" else self.books.usage
        books += spend(settlement, request.price, request.reserved)
        self.amounts[-1].append(amount(self.own_usage() + self.held()))

    def environment_ready(self, data: Json) -> None:
        if self.inheritance:
            self.books, self.inheritance = copy.deepcopy(self.inheritance), None
            self.inherited_usage = self.books.usage.copy()

    def intervened(self, data: Json) -> None:
        self.end_intervention()

    def end_intervention(self) -> None:
        self.books.intervention_usage = self.books.usage.copy()
        self.books.counts["intervention_ms"] = self.books.counts["elapsed_ms"]
        self.last_settled = None

    def program_started(self, data: Json) -> None:
        self.before[0] = copy.deepcopy(self.books)

    def generation_started(self, data: Json) -> None:
        phase, delta = data["phase"], data["request"]
        ledger(delta["keep"] <= len(self.request), "it keeps more than the last request had")
        ledger(not self.overran, "it follows a reply that passed its cap or a limit")
        self.request = checked_request(self.request[: delta["keep"]] + self.folder.payload(delta["append"]), delta)
        self.books.calls = data["call"] - 1
        self.before.setdefault(data["call"], copy.deepcopy(self.books))
        generator, size = self.generator(phase), messages_size(self.request)
        model, cap, input_tokens = generator["model"], generator["tokens"], size + 608
        if phase != "judge":
            cap = min(cap, self.setup["limits"]["per_call_tokens"], self.tokens_left())
            ledger(self.tokens_left() >= model["min_cap"], "its phase has too few tokens left")
        if phase in ("work", "report") and self.last_settled:
            input_tokens = self.last_settled[0] + max(0, size - self.last_settled[1]) + 64
        sent = lenient(self.request)
        ledger((sent.get("model"), caps_of(sent)) == (model["model"], [cap]), "it asks for another model or cap")
        reserved = reservation(model.get("price"), input_tokens, cap)
        if phase != "judge":
            fits = all(self.has_left(name, reserved[name]) for name in ("input_tokens", "cost_nanos"))
            ledger(fits and self.has_left("model_calls"), "it passes a limit")
        if phase == "work":
            ledger(not any(map(self.no_room_for_work, ("tool_calls", "model_calls"))), "there is no room for work")
        self.start(data["call"], Request(model["api"], model.get("price"), reserved, phase, size), data)

    def generation_finished(self, data: Json) -> None:
        request, response = self.opened(data["call"]), data["response"]
        if http := dig(response, "http"):
            settlement = settle(request.api, http["status"], self.folder.payload(http["body"]))
        else:
            settlement = RELEASED if dig(response, "not_sent") or dig(response, "rejected") else UNSETTLED
        self.finish(request, settlement, data)
        how, usage = settlement
        if request.phase == "judge":
            self.judge_overran = usage["output_tokens"] > request.reserved["output_tokens"]
        elif how == "settled":
            self.books.phase_used += usage["output_tokens"]
            self.last_settled = (usage["input_tokens"], request.size)
            self.worked |= request.phase == "work"
            in_limits = self.has_left("input_tokens", 0) and self.has_left("cost_nanos", 0)
            self.overran = usage["output_tokens"] > request.reserved["output_tokens"] or not in_limits

    def body(self, data: Json) -> bytes:
        delta = data["request"]["body"]
        base = self.bodies.get(delta.get("base"), b"")
        body = checked_request(spliced(self.folder.payload(delta["text"]), delta.get("ranges", []), base), delta)
        self.bodies[data["call"]] = body
        if len(self.bodies) > 256:
            del self.bodies[next(iter(self.bodies))]
        return body

    def outside_price(self, api: str, body: Json) -> Json | None:
        generates = api in APIS.values()
        model = (generates and self.setup["model"]["model"]) or body.get("model")
        return self.price(model, own=generates or bool(dig(self.agent, "recording")))

    def request_started(self, data: Json) -> None:
        body, api, stated = self.body(data), route(data["request"]), data["reserved"]
        forwarded = lenient(body) | data.get("edits", {})
        price = self.outside_price(api, forwarded)
        if api == "free":
            return self.start(data["call"], Request(api, price, Counter()), data)
        least = len(body) + 512
        exact = stated["input_tokens"] in (least, 2**21)
        ledger(exact or (data.get("replaced") and stated["input_tokens"] > least), "it reserves the wrong input")
        if api in APIS.values():
            self.check_cap(forwarded, stated["output_tokens"])
        reserved = reservation(price, stated["input_tokens"], stated["output_tokens"])
        flying = [request.reserved for request in self.open.values() if request.api != "free"]
        spent = self.books.usage.copy()
        if not dig(self.agent, "recording"):
            spent = Counter({name: count for name, count in spent.items() if not name.startswith("unsettled")})
        wanted = amount(sum(flying, spent + reserved))
        fits = within(wanted, {name: limit for name, limit in self.limits.items() if name in wanted})
        ledger(fits and self.has_left("model_calls", len(flying) + spent["unsettled_calls"] + 1), "it passes a limit")
        self.start(data["call"], Request(api, price, reserved), data)

    def check_cap(self, forwarded: Json, output: int) -> None:
        caps = caps_of(forwarded)
        if self.limits.keys() & {"tokens", "per_call_tokens", "cost_nanos"}:
            ledger(caps and max(caps) == output <= self.setup["limits"]["per_call_tokens"], "its cap is wrong")
        else:
            ledger(output >= max(caps, default=2**21), "it reserves less than its cap")

    def request_finished(self, data: Json) -> None:
        request, answer = self.opened(data["call"]), data["answer"]
        self.finish(request, settle_answer(request.api, answer, self.folder.payload(answer["body"])), data)

    def request_refused(self, data: Json) -> None:
        self.body(data)

    def request_inherited(self, data: Json) -> None:
        api, answer = route(data["request"]), data["answer"]
        price = self.outside_price(api, lenient(self.body(data)))
        settlement = settle_answer(api, answer, self.folder.payload(answer["body"]))
        if settlement[0] == "settled":
            self.books.usage += spend(settlement, price, Counter())
            self.inherited_usage += spend(settlement, price, Counter())

    def tool_admitted(self, data: Json) -> None:
        if data["try"] != 1:
            return
        counted = ["tool_calls", "verification_runs"] if data["name"] in self.verifying else ["tool_calls"]
        ledger(self.phase == "work" and all(map(self.has_left, counted)), "no such call is left")
        ledger(data["name"] != "restart_session" or self.agent or self.has_left("sessions"), "no session is left")
        self.books.counts.update(counted)

    def tool_denied(self, data: Json) -> None:
        reason = data["reason"]
        if reason in ("tool_calls", "verification_runs", "sessions"):
            ledger(not self.has_left(reason), "the limit that it names is not reached")
        told = self.setup["on_invalid"] == "tell" and not self.agent and self.phase == "work"
        charged = reason == "sessions" or (reason in VIOLATIONS and told and self.has_left("tool_calls"))
        ledger(data["charged"] == charged, "it is charged wrongly")
        self.books.counts.update(tool_calls=int(charged), violations=int(reason in VIOLATIONS))

    def session_reset(self, data: Json) -> None:
        ledger(self.has_left("sessions") and data["session"] == self.books.counts["sessions"] + 1, "it miscounts")
        self.books.counts["sessions"] += 1
        self.last_settled = None

    def report_started(self, data: Json) -> None:
        ledger(self.phase == "work" and self.setup["limits"]["report_tokens"], "there is no report to start")
        ledger(self.no_room_for_work(data["limit"]), "its limit leaves room for work")
        self.phase, self.books.phase_used = "report", 0

    def scored(self, data: Json) -> None:
        ledger(not self.judge_overran, "its judge passed its cap")
        self.done_scorers.add(data["scorer"])

    def episode_ended(self, data: Json) -> None:
        totals, books = dict(data["totals"]), self.books
        ledger(not self.open, "a request is still open")
        ledger(not self.overran or data["status"] == "infrastructure_failure", "a reply passed its cap or a limit")
        if self.setup.get("intervention") and not self.intervention_over:
            self.end_intervention()
        usages = {
            "usage": books.usage,
            "intervention_usage": books.intervention_usage,
            "inherited_usage": self.inherited_usage,
            "judge_usage": self.judge_usage,
        }
        for name, usage in usages.items():
            ledger(Counter(totals.pop(name, {})) == usage, f"`{name}` must be {dict(usage)}")
        ledger(Counter(totals) == books.counts, f"the totals must be {dict(books.counts)}")
        self.status = data["status"]

    @property
    def intervention_over(self) -> bool:
        return "intervention_ms" in self.books.counts


# ---- Accounting: the budget


class Budget:
    """What the run holds of its budget, as run.jsonl goes."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.bounds: Json = {}
        self.holds: dict[object, Counts] = {}
        self.held: Counts = Counter()
        self.probe: Json = {}

    def expect(self, condition: object, message: str, code: str = "budget_exceeded") -> None:
        if not condition:
            self.report.add(code, "run.jsonl", message)

    def hold(self, holder: object, held: Counts) -> None:
        self.held = self.held - self.holds.get(holder, Counter()) + held
        self.holds[holder] = held

    def start(self, budget: Json) -> None:
        self.bounds, self.probe = bounded(budget), {}

    def probe_started(self, data: Json) -> None:
        self.probe = data | {"holder": len(self.holds)}
        self.hold(self.probe["holder"], amount(Counter(data["reserved"])))
        self.expect(within(self.held, self.bounds), "a probe passes the budget")

    def probe_finished(self, data: Json, plan: Plan, status: int | None, body: bytes) -> None:
        probe, self.probe = self.probe, {}
        usage: Counts = Counter(data["usage"])
        model = plan.models.get(probe["model"])
        self.hold(probe["holder"], amount(usage))
        settlements = [RELEASED, UNSETTLED] if status is None or not model else [settle(model["api"], status, body)]
        possible = [spend(each, dig(model, "price"), Counter(probe["reserved"])) for each in settlements]
        self.expect(model and usage in possible, "a probe's usage is not its response's", "ledger_mismatch")

    def grant(self, attempt: Attempt, data: Json) -> None:
        total: Counts = Counter(bounded(data["total"]))
        spent: Counts = Counter(data["spent"])
        self.expect(total.keys() == self.bounds.keys(), "a grant bounds other things than the budget does")
        self.expect(not attempt.grants or attempt.grants[-1]["requests"] <= data["requests"], "a grant goes back")
        attempt.grants.append(data)
        self.hold((data["cell"], data["attempt"]), total | spent)
        self.expect(total <= spent or within(self.held, self.bounds), "the grants pass the budget")

    def check_regranted(self, attempt: Attempt) -> None:
        in_force = bounded(attempt.grants[-1]["total"]) if attempt.grants else attempt.budget
        self.expect(in_force.keys() == self.bounds.keys(), "an open attempt has no grant of the new budget")


def check_grants(attempt: Attempt, episode: Episode) -> None:
    amounts = [each or [amount(episode.own_usage() + episode.held())] for each in episode.amounts]
    for grant in attempt.grants:
        true = grant["requests"] < len(amounts) and Counter(grant["spent"]) in amounts[grant["requests"]]
        need(true, "budget_exceeded", "a grant misstates what was spent")
    for index, asked in enumerate(episode.asked):
        totals = [bounded(grant["total"]) for grant in attempt.grants if grant["requests"] <= index]
        in_force = totals[-1] if totals else dict.fromkeys(attempt.budget, 0)
        need(within(amounts[index][-1] + asked, in_force), "budget_exceeded", "a request doesn't fit its grant")


# ---- A whole run


class Run:
    """One folder's check. It keeps what a run that is derived from it needs."""

    def __init__(self, path: Path, depth: int = 0, withheld: bool = False) -> None:
        self.report = Report()
        self.folder = Folder(path, self.report)
        self.depth, self.withheld = depth, withheld
        self.created: Json = {}
        self.is_open = False
        self.scored = 0
        self.episodes: dict[tuple[str, int], Episode] = {}
        self.source: Run | None = None

    def check(self) -> None:
        disclosed = "run.jsonl" not in self.folder.files and "disclosure.json" in self.folder.files and not self.depth
        with self.report.checking("disclosure.json" if disclosed else "run.jsonl", "integrity", *BOOKS):
            if disclosed:
                self.check_disclosure()
            else:
                self.check_run()
            self.folder.check_nothing_else(self.is_open and not self.depth)

    def check_run(self) -> None:
        lines, damage, torn = read_journal(self.folder.read("run.jsonl"))
        kinds = {line.kind for line in lines}
        self.is_open = "run_closed" not in kinds
        if damage and not (torn and lines and self.is_open):
            raise damage
        self.bind(lines[0])
        size = 0
        if "checkpoint" in self.folder.files or kinds & {"attempt_started", "run_closed"}:
            size = self.check_checkpoint(lines)
        if damage and size > len(lines):
            raise damage
        self.report.signers.add(fingerprint(bytes.fromhex(self.created["key"])))
        need(size <= len(lines), "changed_journal", "it is shorter than its checkpoint")
        if damage:
            self.report.add("torn_tail", "run.jsonl", "its last batch is not sealed")
        self.report.root = merkle_root(lines).hex()
        history = events(lines[1:], RUN_EVENTS, self.folder)
        if self.created.get("registration"):
            with self.report.checking("run.jsonl"):
                self.folder.blob(self.created["registration"])
        self.check_withheld()
        plan = read_plan(self.folder, self.created["plan"])
        order(self.created["origin"] == plan.origin, "its origin is not its plan's")
        shard = self.created.get("shard")
        if self.report.imported:
            self.check_import(part_of(plan, shard), history)
        elif history and history[0].kind == "merged" and not shard:
            self.check_merge(plan, history)
        else:
            self.check_history(plan, history)

    def bind(self, first: Line) -> None:
        self.created = events([first], RUN_EVENTS, self.folder)[0].data
        order(first.kind == "run_created", "it doesn't begin with `run_created`")
        self.report.imported = self.created["origin"] == "imported"

    def check_checkpoint(self, lines: list[Line]) -> int:
        """Gives its size, or 0 if it is bad."""
        with self.report.checking("checkpoint"):
            size, root = read_checkpoint(self.folder, self.created)
            need(size > len(lines) or root == merkle_root(lines[:size]), "bad_checkpoint", "its root is wrong")
            if not self.is_open and size < len(lines):
                self.is_open = True
                self.report.add("stale_checkpoint", "checkpoint", "it doesn't cover the close")
            return size
        return 0

    def check_history(self, plan: Plan, lines: list[Line]) -> None:
        self.check_targets(plan)
        if derived := plan.study.get("derived"):
            self.check_source(derived)
        history = History(self, part_of(plan, self.created.get("shard")))
        if self.created.get("shard"):
            self.report.add("shard", "run.jsonl", "it is only one shard of its study")
        for line in lines:
            history.follow(line)
        self.scored = history.scored()
        for attempts in history.attempts.values():
            for attempt in attempts:
                self.check_attempt(attempt, not (attempt.end or history.closed), derived)
        if not history.closed or history.scored() < len(history.plan.cells):
            self.report.add("incomplete_run", "run.jsonl", "the run is not closed, or not every cell is scored")

    def check_targets(self, plan: Plan) -> None:
        if not self.withheld:
            hashes = {sha(line.encode()) for line in blob_lines(self.folder.blob(plan.study["targets"]))}
            wanted = {cell["task"]["target"] for cell in plan.cells.values()}
            need(wanted <= hashes, "malformed_plan", "a task's target is not among the targets")

    def check_close(self, close: Json, scored: int, cells: int) -> None:
        if (close["scored"], close.get("unscored", 0)) != (scored, cells - scored):
            self.report.add("run_out_of_order", "run.jsonl", "the close miscounts")

    def check_attempt(self, attempt: Attempt, is_open: bool, derived: Json | None = None) -> None:
        name = journal_name(attempt.cell["id"], attempt.number)
        if not attempt.heads and name not in self.folder.files:
            return
        with self.report.checking(name, *BOOKS):
            content = self.folder.read(name, "missing_episode")
            lines, damage, torn = read_journal(content)
            if damage and not (torn and is_open):
                raise damage
            if damage and content:
                self.report.add("torn_tail", name, "its last batch is not sealed")
            with self.report.checking(name, *BOOKS):
                check_heads(lines, attempt.heads, is_open)
            if lines:
                self.check_episode(name, attempt, lines, derived)

    def check_episode(self, name: str, attempt: Attempt, lines: list[Line], derived: Json | None) -> None:
        started = events(lines[:1], EPISODE_EVENTS, self.folder)[0].data
        expected = {"plan": attempt.plan, "attempt": attempt.number, "cell": attempt.cell}
        check_binding(lines[0], "episode_started", self.created, expected)
        found = [started.get("models", {}).items() <= models.items() for models in attempt.preflights]
        need(any(found) or not found, "wrong_episode", "its models are not those that the preflight found")
        rescores = attempt.rescores or bool(derived and not derived.get("fork"))
        need(started.get("rescores", False) == rescores, "wrong_episode", "its `rescores` is wrong")
        need(started["rules"] == 1, "unknown_rules", "its rules are not those of version 1")
        episode = Episode(self.folder, started, None if rescores else self.inheritance(attempt, derived))
        for line in events(lines[1:], EPISODE_EVENTS, self.folder):
            episode.follow(line)
        self.episodes[attempt.cell["id"], attempt.number] = episode
        if attempt.end and sha(lines[-1].raw) == attempt.end["head"]:
            need(episode.status == attempt.status, "run_out_of_order", "it doesn't end as run.jsonl says")
            ledger(Counter(attempt.end["usage"]) == episode.own_usage(), "run.jsonl states another usage")
        check_grants(attempt, episode)

    # ---- Derived runs

    def embedded(self, named: Json) -> Run:
        """The run with this `run` and `root`, which must verify."""
        name = f"sources/{named['run']}"
        need(name in self.folder.sources and self.depth < 8, "bad_source", f"{name} is missing or too deep")
        self.folder.named.add(name)
        source = Run(self.folder.path / name, self.depth + 1, self.withheld)
        source.check()
        self.report.signers |= source.report.signers
        for finding in source.report.findings:
            # A source may be incomplete, and `files` leaves no doubt about an open journal's tail.
            if finding["code"] not in ("incomplete_run", "shard", "torn_tail", "stale_checkpoint"):
                self.report.add(finding["code"], f"{name}/{finding['file']}", finding["message"])
        if source.report.unfollowed or "fails" in source.report.verdicts().values():
            raise Unfollowable
        same = (source.created["run"], source.report.root) == (named["run"], named["root"])
        need(same, "bad_source", f"{name} is another run than the one that is named")
        return source

    def check_source(self, derived: Json) -> None:
        self.source = source = self.embedded(derived)
        own = sorted(file for file in source.folder.files if not file.startswith("blobs/")) if source.is_open else []
        listing = "".join(f"{sha(source.folder.read(file))} {file}\n" for file in own)
        pinned = sha(listing.encode()) if source.is_open else None
        need(derived.get("files") == pinned, "bad_source", "the source has other files than the plan names")

    def inheritance(self, attempt: Attempt, derived: Json | None) -> Books | None:
        fork = dig(derived, "fork")
        if not fork or not self.source:
            return None
        episode = self.source.episodes.get((fork["cell"], fork["attempt"]))
        books = episode.before.get(0 if attempt.cell["setup"].get("agent") else fork["call"]) if episode else None
        need(books, "bad_source", "the source has no such place to fork at")
        return books

    # ---- Shards

    def check_merge(self, plan: Plan, lines: list[Line]) -> None:
        order([line.kind for line in lines[1:]] in ([], ["run_closed"]), "only the close may follow `merged`")
        self.check_targets(plan)
        listed = lines[0].data["shards"]
        once = len({each["run"] for each in listed}) == len(listed)
        need(once and can_split(plan, len(listed)), "bad_source", "these can't be the shards of its plan")
        for index, named in enumerate(listed, 1):
            shard = self.embedded(named)
            expected = {"plan": plan.digest, "shard": {"index": index, "count": len(listed)}}
            if registration := self.created.get("registration"):
                expected["registration"] = registration
            fits = expected.items() <= shard.created.items() and shard.withheld == self.withheld
            need(fits and not shard.is_open, "bad_source", f"{named['run']} is not its closed shard {index}")
            self.scored += shard.scored
            self.episodes |= shard.episodes
        for close in lines[1:]:
            self.check_close(close.data, self.scored, len(plan.cells))
        if len(lines) == 1 or self.scored < len(plan.cells):
            self.report.add("incomplete_run", "run.jsonl", "the run is not closed, or not every cell is scored")

    # ---- Imports

    def check_import(self, plan: Plan, lines: list[Line]) -> None:
        close = lines.pop().data if lines and lines[-1].kind == "run_closed" else None
        kinds = [line.kind for line in lines]
        logs = ["logs_imported", *["sample_sealed"] * (len(kinds) - 1)]
        expected = logs if plan.study.get("logs") else ["imported"]
        order(not kinds or kinds == expected, "its events are not those of an import")
        with self.report.checking("run.jsonl", *BOOKS):
            order(kinds or not close, "it is closed, and has imported nothing")
        for line in lines[:1]:
            self.check_originals(line.data)
        statuses = {line.data["cell"]: self.check_sample(line.data) for line in lines[1:]}
        if not close:
            self.report.add("incomplete_run", "run.jsonl", "the import is not closed")
        elif not self.report.unfollowed:
            scored = sum(status in SCORED for status in statuses.values())
            self.check_close(close, scored, len(statuses))

    def check_originals(self, data: Json) -> None:
        if "source" in data:
            self.folder.blob(data["source"])
        else:
            for text in blob_lines(self.folder.blob(data["originals"])):
                original = shaped(parse(text, "import_mismatch"), "Original", "import_mismatch")
                self.folder.payload({"blob": original["sha256"], "bytes": original["bytes"]})
        if data["rules"] != 1:
            self.report.add("unknown_rules", "run.jsonl", "its rules are not those of version 1")
            self.report.unfollowed.update(BOOKS)

    def check_sample(self, sealed: Json) -> str:
        """Gives the sample's status."""
        name = journal_name(sealed["cell"], sealed["attempt"])
        order(name not in self.folder.named, "a sample is sealed twice")
        with self.report.checking(name, *BOOKS):
            lines, damage, _ = read_journal(self.folder.read(name))
            if damage:
                raise damage
            check_heads(lines, [sealed], is_open=False)
            first, *_, last = events(lines, SAMPLE_EVENTS, self.folder)
            expected = {"plan": self.created["plan"], "cell": sealed["cell"], "attempt": sealed["attempt"]}
            check_binding(first, "sample_started", self.created, expected, "import_mismatch")
            need(last.kind == "sample_ended", "import_mismatch", "it doesn't end with `sample_ended`")
            return str(last.data["status"])
        return ""

    # ---- Sharing

    def check_withheld(self) -> None:
        if "withheld" not in self.folder.files:
            return
        text = f"sealrun withheld v1\n{self.created['run']}\n{self.report.root}\n"
        note = self.folder.read("withheld").decode(errors="replace")
        need(note.startswith(text) and note.endswith("\n"), "bad_signature", "`withheld` is not this run's note")
        check_signature(self.created["key"], unbase64(note[len(text) : -1]), text)
        self.withheld = True

    def check_disclosure(self) -> None:
        content = self.folder.read("disclosure.json")
        disclosure = shaped(parse(content, "bad_disclosure"), "Disclosure", "bad_disclosure")
        compact = json.dumps(disclosure, separators=(",", ":"), ensure_ascii=False) + "\n"
        need(content == compact.encode() and len(content) <= 64 * MIB, "bad_disclosure", "it is not compact JSON")
        ended = self.proven_attempts(disclosure["lines"])
        self.report.add("disclosure", "disclosure.json", "it has only some of the run's episodes")
        statuses: dict[str, list[str]] = {}
        targets = set()
        for end in ended:
            earlier = statuses.setdefault(end["cell"], [])
            need(end["attempt"] == len(earlier) + 1, "bad_disclosure", "an earlier attempt is left out")
            need(may_follow(earlier, float("inf")), "forbidden_attempt", "a cell is run again")
            with self.report.checking(journal_name(end["cell"], end["attempt"]), *BOOKS):
                attempt = self.disclosed_attempt(end, "scoring_failure" in earlier)
                targets.add(attempt.cell["task"]["target"])
                self.check_attempt(attempt, is_open=False)
            earlier.append(end["status"])
        if self.report.unfollowed:
            raise Unfollowable
        given = disclosure["targets"]
        exact = given == sorted(set(given)) and {sha(line.encode()) for line in given} == targets
        need(exact, "bad_disclosure", "its targets are not those of its episodes")

    def proven_attempts(self, proven: list[Json]) -> list[Json]:
        lines = [read_line(each["line"].encode()) for each in proven]
        kinds = ["run_created", *["attempt_ended"] * max(1, len(lines) - 2), "run_closed"]
        need([line.kind for line in lines] == kinds, "bad_disclosure", "it has the wrong kinds of line")
        need(lines[0].data.get("format") == 1, "unknown_format", "the format is not 1")
        size, root = read_checkpoint(self.folder, events(lines, RUN_EVENTS, self.folder)[0].data)
        places = [line.seq for line in lines]
        need(places == sorted({0, *places[1:-1], size - 2}), "bad_disclosure", "its lines are out of place")
        for line, each in zip(lines, proven, strict=True):
            proof = [bytes.fromhex(step) for step in each["proof"]]
            need(proven_root(line.raw, line.seq, size, proof) == root, "bad_disclosure", "a line is not in the run")
        self.bind(lines[0])
        self.report.signers.add(fingerprint(bytes.fromhex(self.created["key"])))
        self.report.root = root.hex()
        return [line.data for line in lines[1:-1]]

    def disclosed_attempt(self, end: Json, rescores: bool) -> Attempt:
        """Without a plan, the cell is the one that the journal states."""
        name = journal_name(end["cell"], end["attempt"])
        content = self.folder.read(name, "missing_episode")
        need(content, "wrong_episode", "it states no cell")
        lines, damage, _ = read_journal(content)
        if damage:
            raise damage
        with self.report.checking(name, *BOOKS):
            check_heads(lines, [end], is_open=False)
        first = events(lines, EPISODE_EVENTS, self.folder)[0]
        check_binding(first, "episode_started", self.created, {})
        cell, setup_text = first.data["cell"], spelled(first.raw.decode(), "data", "cell", "setup")
        follows = cell["id"] == end["cell"] == cell_id(setup_text, cell["seed"], cell["task"]["id"])
        need(follows, "wrong_episode", "it is another cell's")
        return Attempt(cell, end["attempt"], first.data["plan"], rescores, heads=[end], end=end)


def verify(path: Path, trust: set[str]) -> Report:
    """Raises OSError if the folder or one of its files can't be read. `trust` has fingerprints."""
    run = Run(path)
    run.check()
    if not run.report.signers:
        run.report.unfollowed.add("signer")
    for signer in sorted(run.report.signers - trust):
        run.report.add("unknown_signer", "run.jsonl", f"{signer} is not trusted")
    return run.report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--trust", action="append", default=[], help="a public key, a fingerprint or a file of them")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_args()
    if arguments.run.is_file():
        parser.error(f"{arguments.run} is a file; `audit unpack` restores the folder of a pack")
    try:
        report = verify(arguments.run, {key for argument in arguments.trust for key in trusted(argument)})
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps({"verdicts": report.verdicts(), "findings": report.findings, "root": report.root}, indent=2))
        return report.exit_code()
    for about, verdict in report.verdicts().items():
        print(f"{about:13} {verdict}")
    for finding in report.findings:
        # Escaped, since the evidence chooses its files' names and so could write to the terminal.
        print(ascii(f"{finding['code']}: {finding['file']}: {finding['message']}")[1:-1])
    print(f"{'root':13} {report.root or 'unknown'}")
    return report.exit_code()


if __name__ == "__main__":
    sys.exit(main())
