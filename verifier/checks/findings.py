"""Findings, and the verdicts that follow from them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

PROPERTIES = ("integrity", "signer", "completeness", "accounting", "provenance")
BOOKS = ("completeness", "accounting")
CODES = {
    ("integrity", "fails"): """malformed_line broken_chain bad_signature malformed_event malformed_plan missing_file
        changed_blob bad_checkpoint changed_journal unexpected_file irregular_file bad_disclosure import_mismatch
        bad_source""",
    ("integrity", "unproved"): "torn_tail stale_checkpoint unknown_format",
    ("signer", "unproved"): "unknown_signer",
    ("completeness", "fails"): """missing_episode unexpected_episode wrong_episode forbidden_attempt run_out_of_order
        forbidden_amendment no_preflight bad_labels""",
    ("completeness", "unproved"): "incomplete_run disclosure shard",
    ("accounting", "fails"): "ledger_mismatch budget_exceeded",
    ("accounting", "unproved"): "budget_overrun",
    ("provenance", "fails"): "bad_receipt unreceipted_reply unjournaled_call second_draw",
    ("provenance", "unproved"): "not_notarized no_receipts unknown_notary own_notary",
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
    # The run claims a notary, or the reader asks for one.
    notarized: bool = False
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
        if about == "provenance":
            is_followed = not found and not self.unfollowed & {*BOOKS}
            return "not_applicable" if not self.notarized else "holds" if is_followed else "unproved"
        if found or about in self.unfollowed:
            return "unproved"
        return "not_applicable" if self.imported and about in BOOKS else "holds"

    def verdicts(self) -> dict[str, str]:
        return {about: self.verdict(about) for about in PROPERTIES}

    def exit_code(self) -> int:
        found = {*self.verdicts().values(), *(finding["verdict"] for finding in self.findings)}
        return 1 if "fails" in found else 3 if "unproved" in found else 0
