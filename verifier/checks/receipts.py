"""Provenance: a notary's receipts and its closing, and the calls that the journals have."""

from __future__ import annotations

import base64
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from .encoding import MIB, Json, check_signature, dig, parse, sha, unbase64
from .episode import Episode
from .findings import Breach, Report, need
from .folder import Folder
from .journals import Line
from .reading import APIS, bare_path
from .shapes import shaped, stated

HELD_BACK = b"the server would drop input: the conversation doesn't fit its context"
STAND_IN = re.compile(rb'\{"(address|base64)_of_blob":"([0-9a-f]{64})"\}')
# By its hash, each picture's media type and bytes.
Gallery = dict[str, tuple[str, bytes]]


@dataclass
class Call:
    place: str
    request: str
    api: str | None
    is_outside: bool = False
    # `nothing`, `whole`, `part`, `masked`, `reused` or `held_back`.
    got: str = "nothing"
    reply: Json | None = None
    is_settled: bool = False

    @property
    def question(self) -> tuple[str, str]:
        """Probes have no cell, and so share a question with no other call."""
        return (self.place if self.place.startswith("probe") else self.place[:16], self.request)


def replied(status: int, body: bytes) -> Json:
    return {"status": status, "sha256": sha(body)}


def pictures_in(line: Line, folder: Folder) -> Gallery:
    listed = line.data.get("pictures") or dig(line.data, "result", "pictures") or []
    return {sha(data): (each["media_type"], data) for each in listed for data in [folder.payload(each["data"])]}


def as_sent(request: bytes, gallery: Gallery) -> bytes:
    def fill(stand_in: re.Match[bytes]) -> bytes:
        if stand_in[2].decode() not in gallery:
            return stand_in[0]
        media_type, data = gallery[stand_in[2].decode()]
        start = f"data:{media_type};base64," if stand_in[1] == b"address" else ""
        return b'"' + start.encode() + base64.b64encode(data) + b'"'

    return STAND_IN.sub(fill, request)


def note_call(calls: dict[str, Call], attempt: int, line: Line, episode: Episode, gallery: Gallery) -> None:
    """Takes in an event that `episode` has just followed."""
    data = line.data
    place = f"{episode.cell['id']}.{attempt}.{data.get('call')}.{data.get('try', 1)}"
    if line.kind == "generation_started":
        request = episode.requests["user" if data["phase"] == "user" else "other"]
        calls[place] = Call(place, sha(as_sent(request, gallery)), episode.generator(data["phase"])["model"]["api"])
    elif line.kind == "request_started":
        asked = data["request"]
        api = APIS.get(bare_path(asked)) if asked["method"] == "POST" else None
        calls[place] = Call(place, data.get("sent") or asked["body"]["sha256"], api, is_outside=True)
    elif line.kind == "generation_finished":
        calls[place] = finished_generation(calls[place], data, episode.folder)
    elif line.kind == "request_finished":
        calls[place] = finished_request(calls[place], data, episode.folder)


def finished_generation(call: Call, data: Json, folder: Folder) -> Call:
    http = dig(data, "response", "http")
    if not http:
        return replace(call, got="held_back" if data["response"] == "would_drop_input" else "nothing")
    got = "reused" if data.get("reused") else "masked" if data.get("masked") else "whole"
    reply = replied(http["status"], folder.payload(http["body"]))
    return replace(call, got=got, reply=reply, is_settled=bool(data.get("usage")))


def finished_request(call: Call, data: Json, folder: Folder) -> Call:
    answer = data["answer"]
    status, body = answer.get("status"), folder.payload(answer["body"])
    if status is None:
        return call
    if answer.get("reused"):
        got = "reused"
    elif answer["end"] == "whole":
        got = "held_back" if status == 400 and HELD_BACK in body else "masked" if answer.get("masked") else "whole"
    else:
        got = "part" if data.get("usage") or status != 200 else "nothing"
    return replace(call, got=got, reply=replied(status, body))


def probe_calls(lines: list[Line], folder: Folder) -> list[Call]:
    calls = []
    for line in lines:
        if line.kind == "probe_started":
            calls.append(Call(f"probe.{line.data['salt']}", line.data["request"], None))
        elif line.kind == "probe_finished" and line.data.get("response"):
            status, digest = line.data["response"]
            body = folder.blob(digest)
            calls[-1] = replace(calls[-1], got="part" if b"[masked]" in body else "whole", reply=replied(status, body))
    return calls


def statement(line: bytes, kind: str, key: str) -> Any:
    signature, _, text = line.decode(errors="replace").partition(" ")
    try:
        need(text.endswith("\n") and len(unbase64(signature)) == 64, "bad_receipt", "")
        check_signature(key, unbase64(signature), f"sealrun {kind} v1\n{text[:-1]}")
    except Breach:
        raise Breach("bad_receipt", f"this is no {kind} that the notary has signed") from None
    return shaped(parse(text, "bad_receipt"), kind.capitalize(), "bad_receipt")


def read_receipts(blob: bytes, created: Json) -> list[Json]:
    lines = re.findall(rb"[^\n]*\n|[^\n]+", blob)
    receipts = sorted((statement(line, "receipt", created["notary"]) for line in lines), key=lambda it: it["number"])
    need(all(receipt["run"] == created["run"] for receipt in receipts), "bad_receipt", "a receipt is another run's")
    numbers = [receipt["number"] for receipt in receipts]
    need(numbers == list(range(1, len(lines) + 1)) and len(lines) <= 10**6, "bad_receipt", "the numbers have a gap")
    return receipts


def check_closing(line: bytes, created: Json, study: str, closed: Json) -> None:
    """`closed` has the `root`, the count of `calls` and the hash of the `receipts` that the run has."""
    need(len(line) <= MIB, "bad_receipt", "the closing is too large")
    closing = statement(line, "closing", created["notary"])
    opening = {name: created.get(name) for name in ("run", "key", "plan", "registration", "shard")} | {"study": study}
    need(
        stated(closing["opened"]["opening"]) == stated(opening), "bad_receipt", "the run opened otherwise at the notary"
    )
    need(closed.items() <= closing["closed"].items(), "bad_receipt", "the closing has another root, count or receipts")


class Matching:
    """Holds the calls, which are in order within each cell, to the receipts. `gaps` says why some can't be proved."""

    def __init__(self, calls: list[Call], receipts: list[Json], report: Report) -> None:
        self.calls, self.receipts, self.report = calls, receipts, report
        self.own: dict[str, Json] = {}
        # By a receipt's number, the index of the call that has its reply.
        self.used: dict[int, int] = {}
        self.gaps: list[str] = []
        self.place_receipts()
        self.match_replies()
        self.check_draws()

    def fail(self, code: str, place: str, message: str) -> None:
        self.report.add(code, "run.jsonl", f"{place}: {message}")

    def place_receipts(self) -> None:
        sent = {call.place: call for call in reversed(self.calls) if call.got not in ("reused", "held_back")}
        for receipt in (receipt for receipt in self.receipts if receipt["place"] != "check"):
            call = sent.get(receipt["place"])
            fits = call and call.request == receipt["request"] and call.api in (None, receipt.get("api"))
            if fits and receipt["place"] not in self.own:
                self.own[receipt["place"]] = receipt
            else:
                self.fail("unjournaled_call", receipt["place"], "no journal has this request there")

    def match_replies(self) -> None:
        lost: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for call in self.calls:
            if call.is_outside and call.got in ("nothing", "part") and call.place in self.own:
                lost[call.question].append(self.own[call.place])
        for index, call in enumerate(self.calls):
            own = self.own.get(call.place)
            if call.got == "nothing" and own and not call.is_outside:
                lost[call.question].append(own)
            if call.got in ("masked", "held_back"):
                self.gaps.append(f"{call.place} is {call.got}")
            if call.got in ("whole", "part", "masked"):
                self.match_reply(index, call, [own] if own else lost[call.question], is_own=bool(own))

    def match_reply(self, index: int, call: Call, candidates: list[Json], is_own: bool) -> None:
        alike = (each for each in candidates if call.got == "masked" or each.get("reply") == call.reply)
        found = next((each for each in alike if is_own or each["end"] == "whole"), None)
        if found and call.got != "part":
            candidates.remove(found)
            self.used[found["number"]] = index
        elif not found and (call.got == "part" or any(each["end"] == "cut" for each in candidates)):
            self.gaps.append(f"no receipt is of what {call.place} got")
        elif not found and call.got == "whole":
            self.fail("unreceipted_reply", call.place, "the notary never gave this reply to this request")

    def check_draws(self) -> None:
        answered: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for index, call in ((index, call) for index, call in enumerate(self.calls) if not call.is_outside):
            earlier = self.own.get(call.place, {}).get("earlier") or 0
            was_held = 0 < earlier <= len(self.receipts) and self.receipts[earlier - 1]["end"] == "whole"
            if was_held and self.used.get(earlier, index) >= index:
                self.fail("second_draw", call.place, "the notary still held an earlier reply")
            paid = answered[call.question]
            if call.is_settled and call.got != "reused":
                paid.append(call)
            elif call.is_settled and not any(each.got == "masked" or each.reply == call.reply for each in paid):
                self.fail("unreceipted_reply", call.place, "the reused reply was given to another request")
