"""What is read in a response, under any version of the rules."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from .encoding import Counts, Json, dig, lenient

APIS = {"/chat/completions": "openai-chat", "/responses": "openai-responses", "/messages": "anthropic"}


@dataclass(frozen=True)
class Reading:
    """What a response means for the books. Version 1 gives only a settlement and a usage."""

    settlement: str
    usage: Counts = field(default_factory=Counter)
    # The kind of its stop reason or its error.
    kind: str = ""
    # The text in which the plan's `meanings` are looked for.
    cause: str = ""
    # What the refusal of a cap states, such as `window`.
    numbers: dict[str, int] = field(default_factory=dict)
    # The request's field that an `unsupported` error names.
    refused_field: str = ""
    # The part of the output that a cap may not bind.
    uncapped: int = 0
    has_calls: bool = False
    # What a reply calls its model.
    model: str | None = None

    @property
    def is_settled(self) -> bool:
        return self.settlement == "settled"


RELEASED = Reading("released")
UNSETTLED = Reading("unsettled")


def is_stream(body: bytes) -> bool:
    return body.lstrip().startswith((b"data:", b"event:", b"id:", b"retry:", b":"))


def bare_path(request: Json) -> str:
    """An outside program's path, without the query and the prefixes. It is empty if it has no `/v1`."""
    path: str = request["path"].partition("?")[0].rstrip("/").removeprefix("/anthropic")
    return path.removeprefix("/v1") if path.startswith("/v1") else ""


def is_possible(usage: Json) -> bool:
    counts = [count for name, count in usage.items() if name.endswith("_tokens")]
    return (
        all(type(count) is int and 0 <= count <= 2**32 for count in counts)
        and usage.get("cached_tokens", 0) + usage.get("cache_write_tokens", 0) <= usage.get("input_tokens", 0)
        and usage.get("reasoning_tokens", 0) <= usage.get("output_tokens", 0)
    )


def plain_reading(body: bytes) -> Reading:
    """A whole 2xx answer at a path that is no API's, such as that of embeddings."""
    stated = lenient(body).get("usage")
    asked = dig(stated, "input_tokens")
    usage = {
        "input_tokens": dig(stated, "prompt_tokens") if asked is None else asked,
        "output_tokens": dig(stated, "output_tokens") or dig(stated, "completion_tokens") or 0,
    }
    return Reading("settled", Counter(usage)) if is_possible(usage) else UNSETTLED
