"""What a request costs, and what it adds to the books."""

from __future__ import annotations

from collections import Counter

from .encoding import Counts, Json
from .reading import Reading


def price_for(price: Json, input_tokens: int) -> Json:
    """The flat prices of a request with this much input."""
    long = price.get("long")
    if not long or input_tokens <= long["above"]:
        return price | {"long": None}
    cache = {name: price[name] for name in ("cached_input", "cache_write")}
    if price["input"]:
        cache = {name: min(-(-rate * long["input"] // price["input"]), 2**64 - 1) for name, rate in cache.items()}
    return cache | {"input": long["input"], "output": long["output"]}


def usage_cost(price: Json | None, usage: Counts) -> int:
    if not price:
        return 0
    if price.get("as_reported") and usage["reported_cost_nanos"]:
        return usage["reported_cost_nanos"]
    price = price_for(price, usage["input_tokens"])
    cached, written, for_an_hour = usage["cached_tokens"], usage["cache_write_tokens"], usage["hour_cache_write_tokens"]
    millionths: int = (
        (usage["input_tokens"] - cached - written) * price["input"]
        + cached * price["cached_input"]
        + (written - for_an_hour) * price["cache_write"]
        + for_an_hour * max(price["cache_write"], 2 * price["input"])
        + usage["output_tokens"] * price["output"]
    )
    return max(-(-millionths // 10**6), usage["reported_cost_nanos"])


def reservation(price: Json | None, input_tokens: int, output_tokens: int) -> Counts:
    price = price and price_for(price, input_tokens)
    dearest = price and price | {"input": max(price["input"], price["cached_input"], price["cache_write"])}
    reserved = Counter(input_tokens=input_tokens, output_tokens=output_tokens)
    return reserved + Counter(cost_nanos=usage_cost(dearest, reserved))


def affordable_output(price: Json | None, input_tokens: int, nanos: int) -> int:
    """The most output that a reservation of this input can have for so much money."""
    price = price and price_for(price, input_tokens)
    if not price or not price["output"]:
        return 2**64
    return int(max(0, nanos - reservation(price, input_tokens, 0)["cost_nanos"]) * 10**6 // price["output"])


def spend(reading: Reading, price: Json | None, reserved: Counts) -> Counts:
    """What a request adds to the books."""
    how, usage = reading.settlement, reading.usage
    if how == "settled":
        tokens = Counter(
            {kind: usage[kind] for kind in ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")}
        )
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
