"""A whole response, read by its run's version of the rules."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from . import replies_v1
from .encoding import Json, dig, is_too_wide
from .errors import Failed, raise_any_error, read_status
from .fields import Unreadable, reply_json, strict_json
from .reading import APIS, RELEASED, UNSETTLED, Reading, bare_path, is_possible, is_stream, plain_reading
from .replies import Reply, reply_in
from .streams import assemble
from .usage import anthropic_usage, openai_usage
from .wording import as_declared, stop_cause

UNREADABLE = Reading("unsettled", kind="unreadable")
FAILED = Reading("unsettled", kind="failed")
FREE_POSTS = ("/messages/count_tokens", "/responses/input_tokens", "/files", "/moderations")
OTHER_POSTS = {"/responses/compact": "compaction", "/embeddings": "embeddings"}
# The kinds of stop reason that stand even without usage, each with its kind as an error.
STANDING_STOPS = {"refused": "filtered", "malformed": "malformed", "interrupted": "failed", "unknown": "unknown"}


def with_usage(api: str, reply: Reply, stated: Any) -> Reading:
    cause, is_empty = stop_cause(reply.stop_reason), not (reply.has_text or reply.has_calls)
    try:
        usage, uncapped = anthropic_usage(stated) if api == "anthropic" else openai_usage(api, stated, is_empty)
        is_void = is_empty and not (reply.has_reasoning or usage["input_tokens"] or usage["output_tokens"])
        if is_void and reply.kind == "end":
            return FAILED
        if is_possible(usage) and (usage["output_tokens"] or (is_empty and not reply.has_reasoning)):
            return Reading("settled", usage, reply.kind, cause, uncapped=uncapped, has_calls=reply.has_calls)
    except Unreadable:
        pass
    stands = reply.kind in STANDING_STOPS and (reply.stop_reason or reply.kind != "unknown")
    return Reading("unsettled", kind=STANDING_STOPS[reply.kind], cause=cause) if stands else UNREADABLE


def usage_alone(route: str, body: bytes) -> Reading:
    """An outside program's whole answer that is not one reply, such as a compaction or several choices."""
    if route in ("embeddings", "other"):
        return plain_reading(body)
    if route not in ("openai-chat", "compaction") or (route == "openai-chat" and is_too_wide(body)):
        return UNREADABLE
    try:
        whole = assemble(route, body) if route == "openai-chat" and is_stream(body) else reply_json(body)
        usage, _ = openai_usage(route, dig(whole, "usage"), is_empty=True)
    except (Unreadable, Failed):
        return UNREADABLE
    fits = usage["output_tokens"] and is_possible({**usage, "reasoning_tokens": 0})
    return Reading("settled", usage) if fits else UNREADABLE


@dataclass
class Reader:
    """Reads responses as a plan has them read. A `provider` is that of the model that was asked."""

    rules: int
    meanings: Json

    def generation(self, api: str, status: int, body: bytes, provider: str | None = None) -> Reading:
        """The response to a generation or a probe, which has no use for half a reply."""
        if self.rules == 1:
            return replies_v1.settle(api, status, body)
        reading = self.read(api, status, body, provider)
        return FAILED if reading.kind in ("interrupted", "paused") else reading

    def route(self, request: Json) -> str:
        """An outside program's request is of an API, or it is a `compaction`, `embeddings`, `free` or `other`."""
        if self.rules == 1:
            return replies_v1.route(request)
        path = bare_path(request)
        if request["method"] != "POST":
            return "free" if request["method"] in ("GET", "HEAD", "OPTIONS", "DELETE") else "other"
        return "free" if path in FREE_POSTS or path.startswith("/uploads") else (APIS | OTHER_POSTS).get(path, "other")

    def answer(self, route: str, answer: Json, body: bytes, provider: str | None = None) -> Reading:
        """The answer to an outside program's request."""
        status, is_whole = answer.get("status"), answer["end"] == "whole"
        if route == "free" or (status is None and answer["end"] == "not_sent"):
            return RELEASED
        if status is None:
            return UNSETTLED
        if route not in APIS.values() and 200 <= status < 300:
            return usage_alone(route, body) if is_whole else UNSETTLED
        if self.rules == 1:
            return replies_v1.settle(route, status, body, several=is_whole)
        reading = self.read(route, status, body, provider)
        if not (is_whole or reading.is_settled) and reading.kind in ("unreadable", "unknown"):
            return FAILED
        return usage_alone(route, body) if reading.kind == "unreadable" else reading

    def read(self, api: str, status: int, body: bytes, provider: str | None) -> Reading:
        try:
            reading = read_success(api, body, provider) if status == 200 else read_status(status, body)
        except Failed as failed:
            reading = failed.reading
        except Unreadable:
            reading = UNREADABLE
        return as_declared(reading, self.meanings)


def read_success(api: str, body: bytes, provider: str | None) -> Reading:
    if is_too_wide(body):
        raise Unreadable
    whole = assemble(api, body) if is_stream(body) else reply_json(body)
    if whole is None and is_stream(body):
        # Ollama ends a stream without a word on any error, even one of the model's.
        kind = "unknown" if provider == "ollama" else "failed"
        return Reading("unsettled", kind=kind, cause="the stream stopped before its end")
    try:
        reply = reply_in(api, whole)
    except Unreadable:
        raise_any_error(whole if is_stream(body) else strict_json(body))
        raise
    return replace(with_usage(api, reply, dig(whole, "usage")), model=dig(whole, "model"))
