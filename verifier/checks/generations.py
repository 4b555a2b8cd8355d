"""The part of an episode's fold that follows `audit`'s own requests, in each phase."""

from __future__ import annotations

import copy

from .books import Ledger, Request
from .caps import CAP_REFUSALS, NO_BOUND, InputTokens, Server
from .costs import reservation
from .encoding import Json, dig, lenient
from .findings import ledger
from .folder import Folder
from .plans import columns_of, is_pairwise
from .reader import Reader
from .reading import RELEASED, UNSETTLED, Reading
from .requests import cap_of, checked_request, messages_size, picture_tokens

AGENT_PHASES = ("work", "report")
# The phases whose requests count against no limit of the episode's.
APART = ("judge", "user")


class Generations(Ledger):
    def __init__(self, folder: Folder, started: Json, reader: Reader) -> None:
        super().__init__(folder, started, reader)
        self.phase = "work"
        self.last_phase = ""
        # The id that each model is held to, if a preflight found one, and the model of the latest request.
        self.held_ids: dict[str, str | None] = {name: found.get("model") for name, found in self.identities.items()}
        self.asked_model = ""
        self.scores: set[str] = set()
        # Only a rescore has the outcomes that a pairwise scorer compares.
        self.asks_pairwise = False
        self.worked = self.overran = self.judge_overran = False
        # The agent's latest response is malformed, and no denial has counted that yet.
        self.malformed = False
        # The latest request of a simulated user's, and that of any other phase.
        self.requests = {"user": b"", "other": b""}
        # The input that the session last settled, and the sizes of the agent's latest two calls' requests.
        self.last_input: int | None = None
        self.size = self.size_before = 0
        # The servers of the agent and of its user keep what they have taught. Any other is new for each call.
        self.agent_server = self.server = self.new_server(self.setup["model"])
        self.user_server: Server | None = None
        # Of the latest call: its input, its smallest cap, and the largest that its refusals leave.
        self.input = InputTokens(0, 0)
        self.least_cap, self.ceiling = 1, NO_BOUND
        # A reply that passed a limit came from a server that may have dropped input.
        self.may_drop_input = False

    def tokens_left(self) -> int:
        limits = self.setup["limits"]
        share: int = limits["report_tokens"] if self.phase == "report" else limits["tokens"] - limits["report_tokens"]
        return share - self.books.phase_used

    def no_room_for_work(self, limit: str) -> bool:
        match limit:
            case "tokens":
                allowed = min(self.tokens_left(), self.setup["limits"]["per_call_tokens"])
                return bool(allowed < self.agent_server.least_cap(self.setup["model"]))
            case "tool_calls":
                return self.worked and not self.has_left(limit)
            case "model_calls":
                return not self.has_left(limit, 2 if self.worked and self.limits["report_tokens"] else 1)
        return ("cost_nanos" if limit == "cost" else limit) in self.limits

    def generator(self, phase: str) -> Json:
        """The `model` that generates in a phase, and its own `tokens`."""
        if phase == "judge":
            waiting = [
                scorer
                for scorer in self.setup["scorers"]
                if not self.scores >= set(columns_of(scorer)) and (self.asks_pairwise or not is_pairwise(scorer))
            ]
            found = dig(waiting[0], "kind", "judge") if waiting else None
        elif phase == "intervention":
            found = dig(self.setup, "intervention", "by", "model")
        elif phase == "user":
            found = dig(self.setup, "user", "simulated")
        elif phase == "summary":
            tokens = dig(self.setup, "compaction", "summary_tokens")
            found = {"model": self.setup["model"], "tokens": tokens} if tokens and self.phase == "work" else None
        else:
            found = {"model": self.setup["model"], "tokens": 2**64} if phase == self.phase else None
        ledger(found, f"the phase can't be `{phase}`")
        return dict(found or {})

    def server_of(self, phase: str, model: Json) -> Server:
        if phase == "user":
            self.user_server = self.user_server or self.new_server(model)
            return self.user_server
        if phase == "summary":
            return copy.copy(self.agent_server)
        return self.agent_server if phase in AGENT_PHASES else self.new_server(model)

    def input_of(self, phase: str, size: int) -> InputTokens:
        if phase not in AGENT_PHASES or self.last_input is None:
            return InputTokens(0, size + 608)
        return InputTokens(self.last_input, self.last_input + max(0, self.size - self.size_before) + 64)

    def generation_started(self, data: Json) -> None:
        phase, delta = data["phase"], data["request"]
        self.last_phase = phase
        series = "user" if phase == "user" else "other"
        before = self.requests[series]
        ledger(delta["keep"] <= len(before), "it keeps more than the last request had")
        ledger(not self.overran, "it follows a reply that passed its cap or a limit")
        request = self.requests[series] = checked_request(
            before[: delta["keep"]] + self.folder.payload(delta["append"]), delta
        )
        self.books.calls = data["call"] - 1
        self.before.setdefault(data["call"], copy.deepcopy(self.books))
        generator = self.generator(phase)
        model, allowed = generator["model"], generator["tokens"]
        self.asked_model = model["name"]
        if data["try"] == 1:
            self.server, self.ceiling = self.server_of(phase, model), NO_BOUND
        size = messages_size(request) + (picture_tokens(request) if self.reader.rules > 1 else 0)
        if phase in AGENT_PHASES:
            self.size_before = self.size if data["try"] == 1 else self.size_before
            self.size = size
        self.input, self.least_cap = self.input_of(phase, size), self.server.least_cap(model)
        if phase not in APART:
            allowed = min(allowed, self.setup["limits"]["per_call_tokens"], self.tokens_left())
        ledger(allowed >= self.least_cap, "its phase has too few tokens left")
        cap = min(allowed, max(min(self.server.largest_cap(self.input), self.ceiling), self.least_cap))
        sent = lenient(request)
        asks = (sent.get("model"), cap_of(model["api"], sent))
        ledger(asks == (model["model"], min(cap, 2**32)), "it asks for another model or cap")
        reserved = reservation(model.get("price"), self.input.reserved, cap)
        if phase not in APART:
            fits = all(self.has_left(name, reserved[name]) for name in ("input_tokens", "cost_nanos"))
            ledger(fits and self.has_left("model_calls"), "it passes a limit")
        if phase == "work":
            ledger(not any(map(self.no_room_for_work, ("tool_calls", "model_calls"))), "there is no room for work")
        self.start(data["call"], Request(model["api"], model.get("price"), reserved, phase), data)

    def read(self, request: Request, response: Json | str) -> Reading:
        if http := dig(response, "http"):
            body = self.folder.payload(http["body"])
            return self.reader.generation(request.route, http["status"], body, self.server.provider)
        was_not_sent = response == "would_drop_input" or dig(response, "not_sent") or dig(response, "rejected")
        return RELEASED if was_not_sent else UNSETTLED

    def model_changed(self, data: Json) -> None:
        self.held_ids[data["model"]] = data["id"]

    def generation_finished(self, data: Json) -> None:
        request = self.opened(data["call"])
        reading = self.read(request, data["response"])
        held = self.held_ids.get(self.asked_model)
        if self.reader.rules > 1 and reading.is_settled and None not in (held, reading.model) and held != reading.model:
            ledger(data.get("dismissed"), "the reply of another model is not dismissed")
        if why := data.get("dismissed"):
            is_blank = reading.is_settled and not reading.usage["output_tokens"] and reading.kind in ("end", "cut")
            fits = reading.is_settled if why == "other_model" else is_blank or reading.kind in ("unknown", "unreadable")
            ledger(fits and self.reader.rules > 1, "such a response can't be dismissed")
            reading = RELEASED if reading.settlement == "released" else UNSETTLED
        self.finish(request, reading, data)
        output, cap = reading.usage["output_tokens"], request.reserved["output_tokens"]
        if reading.kind in CAP_REFUSALS:
            self.ceiling = min(self.ceiling, self.server.refit(reading, cap, self.least_cap, self.input) or NO_BOUND)
        if request.phase in AGENT_PHASES:
            self.malformed = reading.kind == "malformed"
            self.unknown = reading if reading.kind == "unknown" else None
        if request.phase == "judge":
            self.judge_overran = output > cap
        elif reading.is_settled:
            self.books.phase_used += 0 if request.phase == "user" else output
            self.last_input = reading.usage["input_tokens"] if request.phase in AGENT_PHASES else self.last_input
            self.worked |= request.phase == "work"
            in_limits = self.has_left("input_tokens", 0) and self.has_left("cost_nanos", 0)
            is_cut = output - reading.uncapped <= cap < output
            self.overran = (output > cap or not in_limits) and not is_cut
            self.may_drop_input = self.server.provider in ("ollama", "llama.cpp") or self.server.leads_to_ollama

    def report_started(self, data: Json) -> None:
        ledger(self.phase == "work" and self.setup["limits"]["report_tokens"], "there is no report to start")
        ledger(self.no_room_for_work(data["limit"]), "its limit leaves room for work")
        self.phase, self.books.phase_used = "report", 0
