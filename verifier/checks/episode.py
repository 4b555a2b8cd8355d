"""Accounting: the fold over one episode's journal."""

from __future__ import annotations

import copy
from collections import Counter

from .books import Books
from .encoding import Json, dig
from .findings import Breach, ledger
from .folder import Folder
from .generations import APART, Generations
from .journals import Line
from .outside import OutsideRequests
from .reader import Reader
from .shapes import VIOLATIONS

# What a full context leads to, for each model that an episode calls.
FAILURES_OF_CONTEXT = ("context_exhausted", "intervention_failure", "user_failure", "scoring_failure")


class Episode(Generations, OutsideRequests):
    """A method with the name of a kind, here or in a base class, takes that event's data."""

    def __init__(self, folder: Folder, started: Json, reader: Reader, inheritance: Books | None) -> None:
        super().__init__(folder, started, reader)
        self.inheritance = inheritance
        self.cell: Json = started["cell"]
        self.rescores: bool = started.get("rescores", False)
        task = self.cell["task"]
        tools = self.setup["tools"] + [tool["own"] for tool in task.get("tools") or [] if "own" in tool]
        self.verifying = {tool["name"] for tool in tools if tool["verification"]}
        self.verifying |= {name for server in self.setup.get("servers", []) for name in server.get("verification", [])}
        self.last_call = (inheritance.calls if inheritance else 0, 2**64)
        self.unanswered: set[tuple[int, int]] = set()
        self.no_answer = self.has_outcome = False
        # The tree hash of the workspace that its work began with.
        self.workspace: str | None = None
        self.status = self.reason = ""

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
            still |= self.last_phase in APART
        ledger(data["elapsed_ms"] == clock if still else data["elapsed_ms"] >= clock, "the clock is wrong")
        self.books.counts["elapsed_ms"] = data["elapsed_ms"]

    def environment_ready(self, data: Json) -> None:
        self.workspace = data.get("workspace")
        if self.inheritance:
            self.books, self.inheritance = copy.deepcopy(self.inheritance), None
            self.inherited_usage = self.books.usage.copy()

    def intervened(self, data: Json) -> None:
        self.end_intervention()

    def end_intervention(self) -> None:
        self.books.intervention_usage = self.books.usage.copy()
        self.books.counts["intervention_ms"] = self.books.counts["elapsed_ms"]
        self.last_input = None

    def program_started(self, data: Json) -> None:
        self.before[0] = copy.deepcopy(self.books)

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
        self.malformed = False

    def session_reset(self, data: Json) -> None:
        ledger(self.has_left("sessions") and data["session"] == self.books.counts["sessions"] + 1, "it miscounts")
        self.books.counts["sessions"] += 1
        self.last_input = None

    def compacted(self, data: Json) -> None:
        ledger(self.setup.get("compaction") is not None, "the set-up has no compaction")
        self.last_input = None

    def outcome(self, data: Json) -> None:
        self.has_outcome = True
        self.books.counts["violations"] += self.malformed and data["status"] == "invalid_output"

    def scored(self, data: Json) -> None:
        ledger(not self.judge_overran, "its judge passed its cap")
        self.scores.update(data["scores"])
        # A Harbor task's tests name their own rewards.
        self.scores.update(
            scorer["name"]
            for scorer in self.setup["scorers"]
            if (scorer["kind"], scorer["name"]) == ("reward", data["scorer"])
        )
        self.no_answer |= data.get("extracted") is not None and data["extracted"].get("answer") is None

    def episode_ended(self, data: Json) -> None:
        totals, books = dict(data["totals"]), self.books
        ledger(not self.open, "a request is still open")
        dropped = FAILURES_OF_CONTEXT if self.may_drop_input else ()
        ledger(
            not self.overran or data["status"] in ("infrastructure_failure", *dropped),
            "a reply passed its cap or a limit",
        )
        if self.setup.get("intervention") and not self.intervention_over:
            self.end_intervention()
        usages = {
            "usage": books.usage,
            "intervention_usage": books.intervention_usage,
            "inherited_usage": self.inherited_usage,
            "reused_usage": self.reused_usage,
            "judge_usage": self.judge_usage,
            "user_usage": self.user_usage,
            "role_usage": sum(self.role_usage.values(), Counter[str]()),
        }
        for name, usage in usages.items():
            ledger(Counter(totals.pop(name, {})) == usage, f"`{name}` must be {dict(usage)}")
        ledger(Counter(totals) == books.counts, f"the totals must be {dict(books.counts)}")
        self.status, self.reason = data["status"], data.get("reason", "")

    @property
    def intervention_over(self) -> bool:
        return "intervention_ms" in self.books.counts
