"""A reply's usage under rules version 2. Each API's function also gives the output that a cap may not bind."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from .encoding import Counts, Json, dig
from .fields import Unreadable, first_given, optional, required


def details(stated: Json, name: str) -> dict[str, int | None]:
    given = optional(stated, name, dict) or {}
    names = ("cached_tokens", "cache_write_tokens", "cache_creation_tokens", "reasoning_tokens")
    return {name: optional(given, name, int) for name in names}


def reported_cost(stated: Json) -> int:
    dollars, ticks = stated.get("cost"), optional(stated, "cost_in_usd_ticks", int) or 0
    upstream = dig(stated, "cost_details", "upstream_inference_cost") if stated.get("is_byok") is True else 0
    parts = [part for part in (dollars, upstream) if isinstance(part, int | float) and not isinstance(part, bool)]
    if len(parts) < 2:
        return -(-ticks // 10)
    nanos = min(max(sum(parts), 0), 2**64) * 1e9
    # Python's own `round` takes a half to the even number.
    return min(math.floor(nanos) + (nanos % 1 >= 0.5), 2**64 - 1)


def openai_usage(api: str, stated: Any, is_empty: bool) -> tuple[Counts, int]:
    is_chat = api == "openai-chat"
    asked, said = ("prompt", "completion") if is_chat else ("input", "output")
    input_tokens, total = required(stated, f"{asked}_tokens", int), optional(stated, "total_tokens", int)
    may_lack_output = is_chat and is_empty and total is not None
    output = (optional if may_lack_output else required)(stated, f"{said}_tokens", int) or 0
    uncapped = 0 if total is None else total - input_tokens - output
    if uncapped < 0:
        raise Unreadable
    of_input, of_output = details(stated, f"{asked}_tokens_details"), details(stated, f"{said}_tokens_details")
    hits = optional(stated, "prompt_cache_hit_tokens", int) if is_chat else None
    written = first_given(of_input["cache_write_tokens"], of_input["cache_creation_tokens"], 0)
    for_an_hour = dig(stated, f"{asked}_tokens_details", "cache_creation_token_details", "ephemeral_1h_input_tokens")
    usage = Counter(
        input_tokens=input_tokens,
        output_tokens=output + uncapped,
        cached_tokens=first_given(of_input["cached_tokens"], hits, 0),
        cache_write_tokens=written,
        hour_cache_write_tokens=min(for_an_hour, written) if type(for_an_hour) is int and for_an_hour > 0 else 0,
        reasoning_tokens=max(of_output["reasoning_tokens"] or 0, uncapped),
        reported_cost_nanos=reported_cost(stated),
    )
    return usage, uncapped


def anthropic_counts(stated: Any) -> Counts:
    read = optional(stated, "cache_read_input_tokens", int) or 0
    written = optional(stated, "cache_creation_input_tokens", int) or 0
    for_an_hour = optional(optional(stated, "cache_creation", dict) or {}, "ephemeral_1h_input_tokens", int) or 0
    return Counter(
        input_tokens=required(stated, "input_tokens", int) + read + written,
        output_tokens=required(stated, "output_tokens", int),
        cached_tokens=read,
        cache_write_tokens=written,
        hour_cache_write_tokens=min(for_an_hour, written),
        reasoning_tokens=optional(optional(stated, "output_tokens_details", dict) or {}, "thinking_tokens", int) or 0,
    )


def anthropic_usage(stated: Any) -> tuple[Counts, int]:
    own_calls: Counts = Counter()
    for iteration in optional(stated, "iterations", list) or []:
        counts = anthropic_counts(iteration)
        if optional(iteration, "type", str) != "message":
            own_calls += counts
    return anthropic_counts(stated) + own_calls, own_calls["output_tokens"]
