"""A run whose evidence has been verified."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from ._errors import Error, UnprovedWarning
from ._program import audit, flags
from ._results import Result, as_html

if TYPE_CHECKING:
    from . import _native

StrPath: TypeAlias = str | os.PathLike[str]
# A `pyarrow.Table`. That package has no types that a checker could rely on.
Table: TypeAlias = Any
Keys: TypeAlias = StrPath | Iterable[StrPath]


class Expectations(TypedDict, total=False):
    trust: Keys
    root: str | None
    notary: Keys
    tsa_roots: Keys
    registry: StrPath | None


def open(path: StrPath, **expected: Unpack[Expectations]) -> "Run":
    """Verifies a run's folder or pack, and raises `EvidenceError` if its evidence is wrong.

    A run that is incomplete, or whose signer you don't trust, opens with an `UnprovedWarning`.

    Args:
        trust: Further public keys or fingerprints, or files of them.
        root: The evidence root that it must have, as a paper prints it.
        notary: The key of the notary whose receipts it must have, or of several.
        tsa_roots: Files of the certificates that may vouch for a registration's timestamp.
        registry: A clone of the registry that it must be in.
    """
    run = Run(path, **expected)
    if not run.verified:
        causes = "; ".join(finding["message"] for finding in run.report["findings"])
        warnings.warn(f"{path}: {causes}", UnprovedWarning, stacklevel=2)
    return run


def listed_keys(keys: Keys) -> list[str]:
    return [os.fspath(key) for key in ([keys] if isinstance(keys, str | os.PathLike) else keys)]


def result_of(shown: tuple[str, str]) -> Result:
    return Result(json.loads(shown[0]), lambda: shown[1])


class Run:
    """A run's evidence. It is verified when it is first read, and nothing is read from evidence that is wrong."""

    def __init__(self, path: StrPath, **expected: Unpack[Expectations]) -> None:
        if unknown := expected.keys() - Expectations.__annotations__.keys():
            raise TypeError(f"there is no option `{min(unknown)}`; there are {', '.join(Expectations.__annotations__)}")
        self.path = Path(path).absolute()
        self._root = expected.get("root")
        self._trusting: dict[str, Any] = {
            "trust": listed_keys(expected.get("trust", ())),
            "notary": listed_keys(expected.get("notary", ())),
            "tsa_roots": listed_keys(expected.get("tsa_roots", ())),
            "registry": expected.get("registry"),
        }

    @cached_property
    def _checked(self) -> "_native.Run":
        from . import _native

        return _native.Run(self.path, self._trusting | {"root": self._root})

    @cached_property
    def report(self) -> Result:
        """What `audit verify` says."""
        return result_of(self._checked.report())

    @property
    def verified(self) -> bool:
        """Whether all holds: it is also complete, and you trust its signer."""
        return bool(self.report["ok"])

    @property
    def root(self) -> str:
        """The evidence root, which stands for the whole run."""
        return str(self.report["root"])

    @property
    def stamps(self) -> list[str]:
        """The caveats that go with every number of this run."""
        return [stamp["message"] for stamp in self.report["stamps"]]

    def cells(self) -> Table:
        """One row for each cell, as a `pyarrow.Table`. A cell that has no score has a null there, and never a zero."""
        return self._table(self._checked.cells(False))

    def series(self) -> Table:
        """The histories of program cells, as a `pyarrow.Table` with one row for each cell, step and name."""
        return self._table(self._checked.cells(True))

    def query(self, sql: str) -> Table:
        """Answers SQL over `cells`, `scores`, `flags`, `generations`, `tool_calls`, `events` and `transcripts`."""
        return self._table(self._checked.query(sql))

    def transcript(self, cell: str) -> str:
        """One cell's episode as text. Name it by its id, or as `task/model/arm/seed` or a start of that."""
        return self._checked.transcript(cell)

    def analyze(
        self,
        *,
        out: StrPath | None = None,
        accept: bool = False,
        plan: StrPath | None = None,
        bounds: bool = False,
        ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> Result:
        """Carries out the analysis that the plan fixed, or raises `Error` with each reason why it is refused.

        Args:
            out: A new folder for the tables, the figures and the reports.
            accept: Write those even if they hold a likely secret.
            plan: A file whose `[analysis]` is carried out instead, stamped as not preregistered.
            bounds: With missing cells, give each result at its lowest and at its highest.
            ranges: For that, the least and the greatest value of each column that has no range in the plan.
        """
        if plan is not None and bounds:
            raise Error("`bounds` are of the planned analysis, so they don't go with `plan`")
        other = None if plan is None else Path(plan).absolute()
        stated = [f"{name}={low},{high}" for name, (low, high) in (ranges or {}).items()] if bounds else None
        data, text = self._checked.analyze(other, stated, None if out is None else Path(out), accept)
        return Result(json.loads(data), lambda: text, lambda: self._checked.page(other, stated))

    def scan(
        self,
        *functions: Callable[[dict[str, Any]], Any],
        patterns: Mapping[str, str] | None = None,
        sql: Mapping[str, str] | None = None,
        tasks: StrPath | None = None,
    ) -> Result:
        """Flags cheating, leaks, unfair limits and broken environments. The result has `flags`, `checks` and `scores`.

        Args:
            functions: Further checks. Each gets a cell's `events`, and returns those that it flags.
            patterns: Further checks that are regular expressions, by their names.
            sql: Further checks that are queries which select a `cell`, by their names.
            tasks: For an import, the folder of the Harbor tasks that it was made on.
        """

        def served(function: Callable[[dict[str, Any]], Any]) -> tuple[str, Callable[[str], str]]:
            name = getattr(function, "__name__", "function").strip("<>")
            return name, lambda episode: json.dumps(function(json.loads(episode)), default=list)

        named = [list((given or {}).items()) for given in (patterns, sql)]
        folder = None if tasks is None else Path(tasks)
        return result_of(self._checked.scan(named[0], named[1], [served(it) for it in functions], folder))

    def ask(
        self,
        question: str,
        *,
        study: StrPath,
        out: StrPath,
        name: str = "question",
        reader: str | None = None,
        reasoning: bool = False,
        context: int | None = None,
        resume: bool = False,
    ) -> "Run":
        """Has a model read each transcript, into a new run whose `scan()` flags each "yes" under `name`.

        `study` is a file with the model under `[models]`. The other keywords are the flags of `audit scan --ask`.
        """
        given = flags(study=study, out=out, reader=reader, reasoning=reasoning, context=context, resume=resume)
        audit("scan", *flags(ask=f"{name}={question}", **self._trusting), *given, "--", self.path)
        return Run(out)

    def replay(self) -> Result:
        """Rebuilds every episode offline. The result is false if one diverges. `Study.replay` takes a changed study."""
        return result_of(self._checked.replay())

    def pack(self, out: StrPath, *, public: bool = False, withhold_targets: bool = False, accept: bool = False) -> Path:
        """Writes the run as one file, which `sealrun.open` takes too. The keywords are the flags of `audit pack`."""
        given = flags(out=out, public=public, withhold_targets=withhold_targets, accept=accept)
        audit("pack", *given, *flags(**self._trusting, root=self.root), "--", self.path)
        return Path(out)

    def _table(self, parquet: bytes) -> Table:
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(parquet)).read(use_threads=False)
        return table.replace_schema_metadata({"root": self.root, "stamps": json.dumps(self.stamps)})

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"sealrun.Run({str(self.path)!r})"

    def __str__(self) -> str:
        return self._checked.overview()

    def _repr_html_(self) -> str:
        return as_html(str(self))
