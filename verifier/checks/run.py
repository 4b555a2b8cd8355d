"""The check of a whole folder: a run, a derived or merged run, an import or a disclosure."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

from .books import Books
from .budget import check_grants
from .encoding import MIB, Json, check_signature, dig, fingerprint, parse, sha, spelled, unbase64
from .episode import Episode
from .findings import BOOKS, Report, Unfollowable, ledger, need, order
from .folder import Folder
from .history import Attempt, History, check_binding, check_heads, journal_name, may_follow, only_scores
from .journals import Line, events, merkle_root, proven_root, read_checkpoint, read_journal, read_line
from .labels import check_labels, draw
from .plans import (
    Plan,
    blob_lines,
    can_split,
    cell_id,
    check_rules,
    models_of,
    part_of,
    read_plan,
    standing_scores,
    target_hashes,
)
from .reader import Reader
from .receipts import Call, Gallery, Matching, check_closing, note_call, pictures_in, probe_calls, read_receipts
from .shapes import EPISODE_EVENTS, RUN_EVENTS, SAMPLE_EVENTS, SCORED, shaped, stated
from .sources import check_fork, check_rescore, check_reusable, check_reuse, outcome_in, reused_episode

# A run within another may be incomplete, and `files` leaves no doubt about an open journal's tail.
EXCUSED_IN_SHARD = ("incomplete_run", "shard", "torn_tail", "stale_checkpoint")
# A merged run has spent what its shards have. No other run pays for its sources.
EXCUSED_IN_SOURCE = (*EXCUSED_IN_SHARD, "budget_overrun")


class Run:
    """One folder's check. It keeps what a run that is derived from it needs."""

    def __init__(self, path: Path, depth: int = 0, withheld: bool = False) -> None:
        self.report = Report()
        self.folder = Folder(path, self.report)
        self.depth, self.withheld = depth, withheld
        self.created: Json = {}
        self.rules = 1
        self.is_open = False
        self.scored: set[str] = set()
        self.last_plan: Plan | None = None
        self.episodes: dict[tuple[str, int], Episode] = {}
        # How many attempts each cell has.
        self.attempts: dict[str, int] = {}
        self.source: Run | None = None
        self.labelled: Run | None = None
        self.reused: list[Run] = []
        self.plan: Plan | None = None
        # The runs within it, at any depth.
        self.within: list[Run] = []
        self.gallery: Gallery = {}
        self.calls: dict[str, Call] = {}
        # It has a reply that is not that of a run within it.
        self.has_replies = True
        # Why its receipts don't prove all its replies.
        self.gaps = ["it has no receipts"]
        self.awaits_closing = False

    def check(self) -> None:
        disclosed = "run.jsonl" not in self.folder.files and "disclosure.json" in self.folder.files and not self.depth
        with self.report.checking("disclosure.json" if disclosed else "run.jsonl", "integrity", *BOOKS):
            if disclosed:
                self.check_disclosure()
            else:
                self.check_run()
            self.folder.check_nothing_else(self.is_open and not self.depth, self.awaits_closing, not self.labelled)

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
        if self.report.imported and history and history[0].kind == "labelled":
            self.check_labelled(history)
            return
        self.check_withheld()
        plan = read_plan(self.folder, self.created["plan"], self.rules)
        order(self.created["origin"] == plan.origin, "its origin is not its plan's")
        shard = self.created.get("shard")
        if self.report.imported:
            self.check_import(part_of(plan, shard), history)
        elif history and history[0].kind == "merged" and not shard:
            self.check_merge(plan, history)
        else:
            self.check_history(plan, history)
        self.last_plan = self.plan or plan

    def bind(self, first: Line) -> None:
        self.rules = shaped(first.data.get("rules", 1), "u32", "malformed_event")
        check_rules(self.rules, self.rules)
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
            self.check_source(plan, derived)
        self.reused = [self.embedded(named) for named in dig(plan.study, "reuse", "runs") or []]
        for source in self.reused:
            check_reusable(source)
        if scan := plan.study.get("scan"):
            is_plain = self.rules > 1 and not derived and not self.reused
            need(is_plain and not self.embedded(scan).is_open, "bad_source", "this can't be a model scan of that run")
        history = History(self, part_of(plan, self.created.get("shard")))
        if self.created.get("shard"):
            self.report.add("shard", "run.jsonl", "it is only one shard of its study")
        for line in lines:
            history.follow(line)
        self.scored, self.plan = history.scored_cells(), history.plan
        self.attempts = {cell: len(attempts) for cell, attempts in history.attempts.items()}
        history.check_amendments()
        for version in history.plans:
            named = [(dig(each.study, "reuse", "runs") or [], each.study.get("scan")) for each in (version, plan)]
            need(named[0] == named[1], "bad_source", "an amendment changes `reuse.runs` or `scan`")
            check_reuse(version, self.reused)
        for attempts in history.attempts.values():
            for attempt in attempts:
                self.check_attempt(attempt, not (attempt.end or history.closed), derived)
        history.budget.check_overrun()
        scores_only = all(each.rescores and not each.own_usage().total() for each in self.episodes.values())
        self.has_replies = bool(self.created.get("notary") or not ((self.source or self.reused) and scores_only))
        if history.receipts:
            with self.report.checking("run.jsonl"):
                self.check_receipts(history, lines, plan.study["name"])
        if not history.closed or history.scored() < len(history.plan.cells):
            self.report.add("incomplete_run", "run.jsonl", "the run is not closed, or not every cell is scored")

    def check_receipts(self, history: History, lines: list[Line], study: str) -> None:
        closing = self.folder.read("notary") if history.closed and "notary" in self.folder.files else None
        self.awaits_closing = history.closed and closing is None
        receipts = read_receipts(self.folder.blob(history.receipts), self.created)
        if closing is not None:
            closed = {"root": self.report.root, "calls": len(receipts), "receipts": history.receipts}
            check_closing(closing, self.created, study, closed)
        if not self.report.unfollowed:
            calls = [*probe_calls(lines, self.folder), *self.calls.values()]
            self.gaps = Matching(calls, receipts, self.report).gaps + ["it has no closing"] * (closing is None)

    def assess_notaries(self, trusted: set[str]) -> None:
        """Adds what the receipts of this run and of those within it are worth to a reader who trusts these notaries."""
        top = self.labelled or self
        runs = [run for run in (top, *top.within) if run.has_replies]
        claims = any(run.created.get("notary") for run in ([top] if top.has_replies else runs))
        self.report.notarized = claims or bool(trusted)
        authors = {run.created.get("key") for run in (top, *top.within)}
        for run in runs if self.report.notarized else ():
            key = run.created.get("notary")
            if not key:
                self.report.add("not_notarized", "run.jsonl", "no notary has seen the replies of a run")
                continue
            for gap in run.gaps:
                self.report.add("no_receipts", "run.jsonl", gap)
            if key in authors:
                self.report.add("own_notary", "run.jsonl", "the notary's key is the author's")
            elif fingerprint(bytes.fromhex(key)) not in trusted:
                self.report.add("unknown_notary", "run.jsonl", f"{fingerprint(bytes.fromhex(key))} is not trusted")

    def check_targets(self, plan: Plan) -> None:
        if not self.withheld:
            hashes = target_hashes(blob_lines(self.folder.blob(plan.study["targets"])), "malformed_plan")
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
        called = {model["name"] for model in models_of(attempt.cell["setup"])}
        held = {name: found for name, found in attempt.models.items() if name in called}
        is_held = {name: stated(found) for name, found in started.get("models", {}).items()} == held
        need(is_held, "wrong_episode", "its models are not those that the preflights found")
        check_rules(started["rules"], self.rules, "wrong_episode")
        need(started.get("meanings", {}) == attempt.meanings, "wrong_episode", "its meanings are not its plan's")
        unscored = self.unscored_before(attempt)
        is_rescore = bool(derived and not derived.get("fork"))
        reused = reused_episode(self.reused, attempt.cell)
        # The attempt whose work this one only scores.
        worked = unscored or reused or (outcome_in(self.source, attempt.cell) if self.source and is_rescore else None)
        need(worked or not is_rescore, "bad_source", "the source has no outcome for this cell")
        rescores = bool(worked)
        need(started.get("rescores", False) == rescores, "wrong_episode", "its `rescores` is wrong")
        inheritance = None if rescores else self.inheritance(attempt, derived)
        episode = Episode(self.folder, started, Reader(self.rules, attempt.meanings), inheritance)
        if before := self.episodes.get((attempt.cell["id"], attempt.number - 1)):
            episode.paid, episode.reusable = before.paid.copy(), before.paid.copy()
        episode.asks_pairwise = is_rescore
        if worked:
            episode.has_outcome, episode.workspace = worked.has_outcome, worked.workspace
        if unscored:
            episode.scores, episode.no_answer = set(unscored.scores), unscored.no_answer
        elif reused:
            episode.scores = standing_scores(reused.cell, attempt.cell)
        if unscored and attempt.follows_superseded:
            episode.scores, episode.no_answer = episode.scores & standing_scores(unscored.cell, attempt.cell), False
        for line in events(lines[1:], EPISODE_EVENTS, self.folder):
            episode.follow(line)
            self.gallery |= pictures_in(line, self.folder)
            if self.created.get("notary"):
                note_call(self.calls, attempt.number, line, episode, self.gallery)
        self.episodes[attempt.cell["id"], attempt.number] = episode
        if attempt.end and sha(lines[-1].raw) == attempt.end["head"]:
            need(episode.status == attempt.status, "run_out_of_order", "it doesn't end as run.jsonl says")
            ledger(Counter(attempt.end["usage"]) == episode.own_usage(), "run.jsonl states another usage")
            order(attempt.end.get("no_answer", False) == episode.no_answer, "run.jsonl misstates `no_answer`")
        check_grants(attempt, episode)

    def unscored_before(self, attempt: Attempt) -> Episode | None:
        """The attempt before this one, if this one only scores its work."""
        if attempt.follows not in ("scoring_failure", "unexplained") and not attempt.follows_superseded:
            return None
        before = self.episodes.get((attempt.cell["id"], attempt.number - 1))
        if not before or before.status != attempt.follows:
            raise Unfollowable
        return before if only_scores(before, attempt.meanings) else None

    # ---- Derived runs

    def inner_run(self, named: Json, excused: tuple[str, ...]) -> Run:
        """Checks the run of this `run` in sources/, and takes over its signers and its findings but the excused."""
        name = f"sources/{named['run']}"
        need(name in self.folder.sources and self.depth < 8, "bad_source", f"{name} is missing or too deep")
        self.folder.named.add(name)
        source = Run(self.folder.path / name, self.depth + 1, self.withheld)
        source.check()
        self.report.signers |= source.report.signers
        self.within += [source, *source.within]
        self.gallery |= source.gallery
        for finding in source.report.findings:
            if finding["code"] not in excused:
                self.report.add(finding["code"], f"{name}/{finding['file']}", finding["message"])
        return source

    def check_is(self, named: Json) -> None:
        """This run must verify, and have that `run` and `root`."""
        if self.report.unfollowed or "fails" in self.report.verdicts().values():
            raise Unfollowable
        same = (self.created["run"], self.report.root) == (named["run"], named["root"])
        need(same, "bad_source", f"sources/{named['run']} is another run than the one that is named")

    def embedded(self, named: Json, excused: tuple[str, ...] = EXCUSED_IN_SOURCE) -> Run:
        source = self.inner_run(named, excused)
        source.check_is(named)
        return source

    def check_source(self, plan: Plan, derived: Json) -> None:
        self.source = source = self.embedded(derived)
        own = sorted(file for file in source.folder.files if not file.startswith("blobs/")) if source.is_open else []
        listing = "".join(f"{sha(source.folder.read(file))} {file}\n" for file in own)
        pinned = sha(listing.encode()) if source.is_open else None
        need(derived.get("files") == pinned, "bad_source", "the source has other files than the plan names")
        if fork := derived.get("fork"):
            check_fork(plan, fork, source)
        else:
            check_rescore(plan, source)

    def inheritance(self, attempt: Attempt, derived: Json | None) -> Books | None:
        fork = dig(derived, "fork")
        if not fork or not self.source:
            return None
        episode = self.source.episodes.get((fork["cell"], fork["attempt"]))
        books = episode.before.get(0 if attempt.cell["setup"].get("agent") else fork["call"]) if episode else None
        need(books, "bad_source", "the source has no such place to fork at")
        return books

    def check_labelled(self, lines: list[Line]) -> None:
        """Its verdicts are those of the run within it, with its own findings added."""
        is_plain = self.rules > 1 and not self.created.get("shard") and not self.created.get("registration")
        is_closed = [line.kind for line in lines] == ["labelled", "run_closed"] and not self.is_open
        order(is_plain and is_closed, "it is not just `labelled` and the close")
        named, self.has_replies = lines[0].data, False
        order(not lines[1].data["scored"] and not lines[1].data.get("unscored"), "it has cells of its own")
        file = None
        with self.report.checking("run.jsonl"):
            self.check_withheld()
        with self.report.checking("run.jsonl"):
            file = shaped(parse(self.folder.blob(named["labels"]), "bad_labels"), "LabelFile", "bad_labels")
        need(not self.depth, "bad_source", "no run builds on a labelled one")
        self.labelled = source = self.inner_run(named, excused=())
        self.report.imported = source.report.imported
        self.report.unfollowed |= source.report.unfollowed | (set() if source.report.signers else {"signer"})
        with self.report.checking("run.jsonl"):
            source.check_is(named)
            plan = source.last_plan
            is_whole = plan and plan.digest == self.created["plan"] and not source.is_open
            need(is_whole and not source.created.get("shard"), "bad_source", "this is not the whole, closed run")
            if file and plan:
                stated_samples = (file.get("analysis") or plan.study["analysis"]).get("labels", {})
                samples = shaped(stated_samples, "{LabelPlan}", "bad_labels")
                check_labels(file["raters"], samples, draw(named["root"], source.scored))

    # ---- Shards

    def check_merge(self, plan: Plan, lines: list[Line]) -> None:
        order([line.kind for line in lines[1:]] in ([], ["run_closed"]), "only the close may follow `merged`")
        self.check_targets(plan)
        self.plan, self.has_replies = plan, bool(self.created.get("notary"))
        listed = lines[0].data["shards"]
        once = len({each["run"] for each in listed}) == len(listed)
        need(once and can_split(plan, len(listed)), "bad_source", "these can't be the shards of its plan")
        shards = []
        # A shard that can't be followed must not hide what is wrong with a later one.
        for named in listed:
            with self.report.checking("run.jsonl"):
                shards.append(self.embedded(named, EXCUSED_IN_SHARD))
        if len(shards) < len(listed):
            raise Unfollowable
        for index, (named, shard) in enumerate(zip(listed, shards, strict=True), 1):
            expected = {"plan": plan.digest, "shard": {"index": index, "count": len(listed)}}
            if registration := self.created.get("registration"):
                expected["registration"] = registration
            fits = expected.items() <= shard.created.items() and shard.withheld == self.withheld
            need(fits and not shard.is_open, "bad_source", f"{named['run']} is not its closed shard {index}")
            self.scored |= shard.scored
            self.episodes |= shard.episodes
            self.attempts |= shard.attempts
        for close in lines[1:]:
            self.check_close(close.data, len(self.scored), len(plan.cells))
        if len(lines) == 1 or len(self.scored) < len(plan.cells):
            self.report.add("incomplete_run", "run.jsonl", "the run is not closed, or not every cell is scored")

    # ---- Imports

    def check_import(self, plan: Plan, lines: list[Line]) -> None:
        close = lines.pop().data if lines and lines[-1].kind == "run_closed" else None
        kinds = [line.kind for line in lines]
        logs = ["logs_imported", *["sample_sealed"] * (len(kinds) - 1)]
        expected = logs if plan.study.get("logs") else ["imported"]
        order(not kinds or kinds == expected, "its events are not those of an import")
        with self.report.checking("run.jsonl", *BOOKS):
            order(kinds, "it has imported nothing")
        for line in lines[:1]:
            self.check_originals(line.data)
        statuses = {line.data["cell"]: self.check_sample(line.data) for line in lines[1:]}
        if not close:
            self.report.add("incomplete_run", "run.jsonl", "the import is not closed")
        elif not self.report.unfollowed:
            self.scored = {cell for cell, status in statuses.items() if status in SCORED}
            self.check_close(close, len(self.scored), len(statuses))

    def check_originals(self, data: Json) -> None:
        if "source" in data:
            self.folder.blob(data["source"])
        else:
            for text in blob_lines(self.folder.blob(data["originals"])):
                original = shaped(parse(text, "import_mismatch"), "Original", "import_mismatch")
                self.folder.payload({"blob": original["sha256"], "bytes": original["bytes"]})
        with self.report.checking("run.jsonl", *BOOKS):
            check_rules(data["rules"], self.rules)
        if "source" in data and data["rules"] == self.rules:
            has_dialect = data.get("dialect") is not None
            need(has_dialect == (self.rules > 1), "import_mismatch", "a dialect is recorded from rules version 2 on")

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
            if first.kind == "sample_started":
                check_rules(first.data.get("rules", 1), self.rules, "import_mismatch")
            check_binding(first, "sample_started", self.created, expected, "import_mismatch")
            need(last.kind == "sample_ended", "import_mismatch", "it doesn't end with `sample_ended`")
            return str(last.data["status"])
        return ""

    # ---- Sharing

    def check_withheld(self) -> None:
        if "withheld" not in self.folder.files:
            return
        self.withheld = True
        text = f"sealrun withheld v1\n{self.created['run']}\n{self.report.root}\n"
        note = self.folder.read("withheld").decode(errors="replace")
        need(note.startswith(text) and note.endswith("\n"), "bad_signature", "`withheld` is not this run's note")
        check_signature(self.created["key"], unbase64(note[len(text) : -1]), text)

    def check_disclosure(self) -> None:
        content = self.folder.read("disclosure.json")
        disclosure = shaped(parse(content, "bad_disclosure"), "Disclosure", "bad_disclosure")
        compact = json.dumps(disclosure, separators=(",", ":"), ensure_ascii=False) + "\n"
        need(content == compact.encode() and len(content) <= 64 * MIB, "bad_disclosure", "it is not compact JSON")
        ended = self.proven_attempts(disclosure["lines"])
        self.report.add("disclosure", "disclosure.json", "it has only some of the run's episodes")
        statuses: dict[str, list[str]] = {}
        plans: dict[str, str] = {}
        targets = set()
        for end in ended:
            earlier = statuses.setdefault(end["cell"], [])
            need(end["attempt"] == len(earlier) + 1, "bad_disclosure", "an earlier attempt is left out")
            with self.report.checking(journal_name(end["cell"], end["attempt"]), *BOOKS):
                attempt = self.disclosed_attempt(end, earlier[-1] if earlier else "")
                # The amendments are withheld. Another plan after a score stands for one that scored all cells again.
                is_amended = plans.get(end["cell"], attempt.plan) != attempt.plan and self.rules > 1
                attempt.follows_superseded = is_amended and attempt.follows in SCORED
                plans[end["cell"]] = attempt.plan
                is_allowed = may_follow(earlier, float("inf"), attempt.follows_superseded)
                need(is_allowed, "forbidden_attempt", "a cell is run again")
                targets.add(attempt.cell["task"]["target"])
                self.check_attempt(attempt, is_open=False)
            earlier.append(end["status"])
        if self.report.unfollowed:
            raise Unfollowable
        given = disclosure["targets"]
        exact = given == sorted(set(given)) and target_hashes(given, "bad_disclosure") == targets
        need(exact, "bad_disclosure", "its targets are not those of its episodes")

    def proven_attempts(self, proven: list[Json]) -> list[Json]:
        lines = [read_line(each["line"].encode()) for each in proven]
        kinds = ["run_created", *["attempt_ended"] * max(1, len(lines) - 2), "run_closed"]
        need([line.kind for line in lines] == kinds, "bad_disclosure", "it has the wrong kinds of line")
        is_known = lines[0].data.get("format") == 1
        created = shaped(lines[0].data, "Signed", "malformed_event" if is_known else "unknown_format")
        size, root = read_checkpoint(self.folder, created)
        places = [line.seq for line in lines]
        need(places == sorted({0, *places[1:-1], size - 2}), "bad_disclosure", "its lines are out of place")
        for line, each in zip(lines, proven, strict=True):
            proof = [bytes.fromhex(step) for step in each["proof"]]
            need(proven_root(line.raw, line.seq, size, proof) == root, "bad_disclosure", "a line is not in the run")
        need(is_known, "unknown_format", "the format is not 1")
        events(lines, RUN_EVENTS, self.folder)
        need(lines[0].data["origin"] != "imported", "bad_disclosure", "an import has no attempts")
        self.bind(lines[0])
        self.report.signers.add(fingerprint(bytes.fromhex(self.created["key"])))
        self.report.root = root.hex()
        return [line.data for line in lines[1:-1]]

    def disclosed_attempt(self, end: Json, follows: str) -> Attempt:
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
        is_own = cell["id"] == end["cell"] == cell_id(setup_text, cell["seed"], cell["task"]["id"])
        need(is_own and cell["setup"]["scorers"], "wrong_episode", "it is another cell's, or has no scorer")
        meanings = first.data.get("meanings", {})
        models = {name: stated(found) for name, found in first.data.get("models", {}).items()}
        return Attempt(
            cell, end["attempt"], first.data["plan"], meanings, models, follows=follows, heads=[end], end=end
        )


def verify(path: Path, trust: set[str], notaries: set[str]) -> Report:
    """Raises OSError if the folder or one of its files can't be read. `trust` and `notaries` have fingerprints."""
    run = Run(path)
    run.check()
    run.assess_notaries(notaries)
    if not run.report.signers:
        run.report.unfollowed.add("signer")
    for signer in sorted(run.report.signers - trust):
        run.report.add("unknown_signer", "run.jsonl", f"{signer} is not trusted")
    return run.report
