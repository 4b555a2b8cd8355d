"""The steps that take only files: importing, scanning and comparing."""

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Literal

from ._errors import Error
from ._program import audit, audit_with_status, flags
from ._results import Result
from ._run import Keys, Run, StrPath, listed_keys


def import_logs(
    format: Literal["inspect", "margin", "harbor", "lm-eval", "chat"],
    *paths: StrPath,
    out: StrPath,
    study: StrPath | None = None,
    skip_broken: bool = False,
    fields: Mapping[str, str | list[str]] | None = None,
) -> Run:
    """Seals another harness's logs into a run, and audits their headlines.

    Args:
        study: A file with an `[analysis]`.
        fields: For chat logs, where the records have their values, such as `{"task": "qid", "score": "eval.ok"}`.
    """
    audit("import", *flags(out=out, study=study, skip_broken=skip_broken, **(fields or {})), "--", format, *paths)
    return Run(out)


def import_table(
    path: StrPath,
    *,
    study: StrPath,
    out: StrPath,
    registration: StrPath | None = None,
    sheet: str | None = None,
    quoting: Literal["double", "none"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
) -> Run:
    """Seals a file of results into a run. `study` is a file with a `[table]` and an `[analysis]`."""
    given = flags(out=out, study=study, registration=registration, sheet=sheet, quoting=quoting, decimal=decimal)
    audit("import", *given, "--", "table", path)
    return Run(out)


def scan(
    *paths: StrPath,
    patterns: Mapping[str, str] | None = None,
    tasks: StrPath | None = None,
    skip_broken: bool = False,
    fields: Mapping[str, str | list[str]] | None = None,
) -> Result:
    """Scans another harness's logs where they are. `Run.scan` takes further kinds of check."""
    named = [f"{name}={pattern}" for name, pattern in (patterns or {}).items()]
    given = flags(pattern=named, tasks=tasks, skip_broken=skip_broken, **(fields or {}))
    text = functools.cache(lambda: audit("scan", *given, "--", *paths).rstrip())
    return Result(json.loads(audit("scan", "--json", *given, "--", *paths)), text)


def compare(
    *paths: StrPath,
    rank: bool = False,
    pairs: bool = False,
    scores: str | Iterable[str] = (),
    lower_is_better: str | Iterable[str] = (),
    higher_is_better: str | Iterable[str] = (),
    missing: Literal["drop-task", "as-worst"] | None = None,
    worst: float | None = None,
    alpha: float = 0.05,
    fail_if_worse: bool = False,
    margin: float | None = None,
    significantly: bool = False,
    figures: StrPath | None = None,
    skip_broken: bool = False,
    trust: Keys = (),
) -> Result:
    """Pairs runs or foreign logs by task, and tests each difference from the first. A refusal raises `Error`.

    `PATH#NAME` picks one model or arm. The keywords are the flags of `audit compare`.
    """
    named = {"score": scores, "lower_is_better": lower_is_better, "higher_is_better": higher_is_better}
    lists = {name: [given] if isinstance(given, str) else list(given) for name, given in named.items()}
    given = flags(**lists, rank=rank or figures is not None, pairs=pairs, missing=missing, worst=worst, alpha=alpha)
    given += flags(fail_if_worse=fail_if_worse, margin=margin, significantly=significantly)
    given += flags(skip_broken=skip_broken, trust=listed_keys(trust))
    given += dict.fromkeys(flag for run in paths if isinstance(run, Run) for flag in flags(**run._trusting))
    text = functools.cache(lambda: audit("compare", *given, "--", *paths).rstrip())
    printed, status = audit_with_status("compare", "--json", *given, *flags(figures=figures), "--", *paths)
    found = json.loads(printed) | ({"ok": status == 0} if fail_if_worse else {})
    if found["refusals"]:
        raise Error(text())
    return Result(found, text)
