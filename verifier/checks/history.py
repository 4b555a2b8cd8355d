"""Completeness: the order of run.jsonl, and which attempt may follow which."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .budget import Budget
from .costs import amount
from .encoding import Json, sha
from .episode import Episode
from .findings import need, order
from .journals import Line
from .plans import Plan, columns_of, part_of, read_plan, work_of
from .shapes import NO_OUTCOME, RETRIABLE, SCORED, stated
from .wording import meaning_of

if TYPE_CHECKING:
    from .run import Run


@dataclass
class Attempt:
    cell: Json
    number: int
    plan: str
    meanings: Json
    # What the preflights had found when it started.
    models: Json
    budget: Json = field(default_factory=dict)
    heads: list[Json] = field(default_factory=list)
    grants: list[Json] = field(default_factory=list)
    end: Json = field(default_factory=dict)
    # The status of the attempt before it.
    follows: str = ""
    # It was its cell's last when an amendment had all cells scored again.
    superseded: bool = False
    # So was the attempt before it.
    follows_superseded: bool = False

    @property
    def status(self) -> str:
        return str(self.end.get("status", ""))


def journal_name(cell: str, attempt: int) -> str:
    return f"episodes/{cell[:2]}/{cell}.{attempt}.jsonl"


def unamendable(cell: Json) -> object:
    return work_of(cell), {name for scorer in cell["setup"]["scorers"] for name in columns_of(scorer)}


class History:
    """The fold over the events of run.jsonl. A method with the name of a kind takes that event's data."""

    def __init__(self, run: Run, plan: Plan) -> None:
        self.run, self.plan = run, plan
        self.plans = [plan]
        self.attempts: dict[str, list[Attempt]] = {}
        self.running = self.cleared = self.closed = False
        # The blob that `notarized` names.
        self.receipts = ""
        self.models: Json = {}
        self.budget = Budget(run.report, run.rules)

    def follow(self, line: Line) -> None:
        order(not self.closed and hasattr(self, line.kind), f"`{line.kind}` can't come at line {line.seq}")
        order(not self.receipts or line.kind == "run_closed", "only the close may follow `notarized`")
        getattr(self, line.kind)(line.data)

    def expect(self, condition: object, code: str, message: str) -> None:
        """For a breach after which the event still has its meaning."""
        if not condition:
            self.run.report.add(code, "run.jsonl", message)

    def open_attempt(self, data: Json) -> Attempt:
        attempts = self.attempts.get(data["cell"], [])
        order(len(attempts) == data["attempt"] > 0 and not attempts[-1].end, "an event is of no open attempt")
        return attempts[-1]

    def scored_cells(self) -> set[str]:
        last = (attempts[-1] for attempts in self.attempts.values())
        return {attempt.cell["id"] for attempt in last if attempt.status in SCORED and not attempt.superseded}

    def scored(self) -> int:
        return len(self.scored_cells())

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
        for name, found in data["models"].items() if self.cleared else ():
            held = found if data.get("waived") else self.models.get(name, found)
            self.models[name] = stated(held | {"learned": found.get("learned")})
        for *_, attempt in self.attempts.values():
            if not attempt.end:
                self.budget.check_regranted(attempt)

    def attempt_started(self, data: Json) -> None:
        need(data["cell"] in self.plan.cells, "unexpected_episode", "an attempt is at no planned cell")
        order(self.running, "an attempt starts while the run is not running")
        need(self.cleared, "no_preflight", "an attempt starts without a preflight")
        earlier = [attempt.status for attempt in self.attempts.get(data["cell"], [])]
        order(data["attempt"] == len(earlier) + 1, "a cell's attempts don't count from 1")
        superseded = bool(earlier) and self.attempts[data["cell"]][-1].superseded
        is_allowed = may_follow(earlier, self.plan.study["max_attempts"], superseded)
        self.expect(is_allowed, "forbidden_attempt", "a cell is run again")
        cell = self.plan.cells[data["cell"]]
        attempt = Attempt(
            cell, data["attempt"], self.plan.digest, self.plan.meanings, dict(self.models), self.budget.bounds
        )
        attempt.follows = earlier[-1] if earlier else ""
        attempt.follows_superseded = superseded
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
        self.budget.settle((data["cell"], data["attempt"]), amount(Counter(data["usage"])))

    def amended(self, data: Json) -> None:
        old, self.plan, self.cleared = self.plan, read_plan(self.run.folder, data["plan"], self.run.rules), False
        self.plans.append(self.plan)
        self.run.check_targets(self.plan)
        if shard := self.run.created.get("shard"):
            self.plan = part_of(self.plan, shard)
            before, after = (
                (plan.study | {"max_attempts": 0, "meanings": {}}, plan.cells) for plan in (old, self.plan)
            )
            self.expect(before == after, "forbidden_amendment", "a shard changes more than it may")
        underived = not (old.study.get("derived") or self.plan.study.get("derived"))
        order(underived and old.origin == self.plan.origin, "a derived plan or the origin is amended")
        outcomes = 0
        for attempts in self.attempts.values():
            outcomes += any(attempt.end and attempt.status not in NO_OUTCOME for attempt in attempts)
            attempts[-1].superseded |= data.get("rescores", False) and self.run.rules > 1
        self.expect(data["outcomes"] >= outcomes, "forbidden_amendment", "an amendment understates the outcomes")

    def check_amendments(self) -> None:
        """Holds the last plan to each attempt's cell."""
        for name, attempts in self.attempts.items() if len(self.plans) > 1 else ():
            now = self.plan.cells.get(name)
            binding = [attempt.cell for attempt in attempts if attempt.status not in RETRIABLE]
            kept = now and all(unamendable(cell) == unamendable(now) for cell in binding)
            self.expect(kept, "forbidden_amendment", f"the cell {name} was run, and is dropped or changed")

    def notarized(self, data: Json) -> None:
        order(self.run.created.get("notary"), "a run without a notary has receipts")
        self.receipts = data["receipts"]

    def run_closed(self, data: Json) -> None:
        self.closed = True
        self.run.check_close(data, self.scored(), len(self.plan.cells))


def may_follow(earlier: list[str], max_attempts: float, superseded: bool) -> bool:
    if superseded and earlier[-1] in SCORED:
        return True
    if earlier and earlier[-1] in RETRIABLE:
        return earlier.count("infrastructure_failure") < max_attempts
    return not earlier or earlier[-1] in ("scoring_failure", "unexplained")


def only_scores(before: Episode, meanings: Json) -> bool:
    """Whether the attempt after this one only scores its work. An unexplained ending must have a meaning by now."""
    if before.status != "unexplained":
        return before.status in ("scoring_failure", *SCORED)
    meaning = meaning_of(before.reason, meanings)
    reply = before.unknown if before.unknown and before.unknown.is_settled else None
    explains = meaning and (reply or meaning != "completed")
    need(explains, "forbidden_attempt", "a cell is run again, though the plan doesn't explain its ending")
    would_go_on = meaning == "completed" and reply and reply.has_calls and not before.agent
    return meaning != "retry" and not would_go_on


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
