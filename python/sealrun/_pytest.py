"""The pytest plugin: a test that is marked `sealrun` records its model calls once, and from then on replays them."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ._errors import Error
from ._offline import Offline
from ._program import audit, flags
from ._recorder import Recorder

MARK = "sealrun"
# The keywords of the mark that are flags of `audit record`.
LIMITS = ("tokens", "per_call_tokens", "model_calls", "cost", "price")
# A recording is committed with its test, so it is trusted as that is.
HARMLESS_FINDINGS = {"unknown_signer"}


class Session:
    """One marked test, from its set-up to its teardown."""

    def __init__(self, item: pytest.Item, keys: dict[str, Any]) -> None:
        if unknown := keys.keys() - {"ignore", "allow_hosts", "accept", *LIMITS}:
            raise Error(f"the mark `sealrun` has no keyword `{min(unknown)}`")
        self.path = recording_of(item)
        self.draft = self.path.with_name(self.path.name + ".new")
        asked = item.config.getoption("--sealrun-record-all") or item.config.getoption("--sealrun-record")
        self.records = item.config.getoption("--sealrun-record-all") or not self.path.exists()
        if self.records and not asked:
            raise Error(f"there is no recording in {self.path}; `pytest --sealrun-record` makes it, with live calls")
        if self.records:
            shutil.rmtree(self.draft, ignore_errors=True)
            words = ["record", *flags(out=self.draft, **{name: keys.get(name) for name in LIMITS})]
        else:
            words = ["replay", str(self.path), *flags(ignore=keys.get("ignore"))]
        self.accepts_secrets = keys.get("accept", False)
        self.offline = Offline(keys.get("allow_hosts", ()))
        self.recorder: Recorder | None = Recorder(words, item.config.rootpath)
        self.patch = pytest.MonkeyPatch()
        for name, value in (self.recorder.variables | self.offline.variables).items():
            self.patch.setenv(name, value)
        self.offline.begin(self.recorder.variables["OPENAI_BASE_URL"])
        self.has_failed = False
        """Some part of the test has, such as a subtest."""

    def finish(self, has_passed: bool) -> str | None:
        """Ends the recording or the replay, and says why the test must fail, if it must."""
        recorder, self.recorder = self.recorder, None
        if not recorder:
            return None
        found = recorder.finish()
        problem = self.why_not_kept(found) if self.records else describe(found)
        if self.offline.refused:
            problem = (
                f"The test tried to reach {self.offline.refused[0]} around the proxy. Make each client within the test "
                "or a fixture of its own, with no address of its own, or list the host under `allow_hosts`."
            )
        if self.records and has_passed and not problem:
            shutil.rmtree(self.path, ignore_errors=True)
            self.draft.rename(self.path)
        shutil.rmtree(self.draft, ignore_errors=True)
        return problem

    def why_not_kept(self, summary: dict[str, Any]) -> str | None:
        if not summary["closed"]:
            return f"The recording is incomplete: {summary['cause']}"
        if any(stamp["code"] == "no_calls" for stamp in summary["stamps"]):
            return "The test made no call through the proxy. Its client must use OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        return None if self.accepts_secrets else secrets_in(self.draft)

    def close(self) -> None:
        try:
            self.finish(has_passed=False)
        finally:
            Offline.current = None
            self.patch.undo()


# Tests run one at a time in a process.
SESSION = pytest.StashKey[Session]()
REFUSAL = pytest.StashKey[str]()
# A report that is made meanwhile is a subtest's.
IN_CALL = pytest.StashKey[bool]()


def recording_of(item: pytest.Item) -> Path:
    """`recordings/<module>/<test>`, beside the test's file."""
    name = item.nodeid.partition("::")[2].replace("::", ".")
    plain = re.sub(r"[^\w.\[\]-]", "_", name)[:100]
    # Two names may differ only in what was replaced, or in case, which some file systems ignore.
    parameters = name.partition("[")[2]
    if plain != name or parameters != parameters.lower():
        plain += "-" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return item.path.parent / "recordings" / item.path.stem / plain


def secrets_in(recording: Path) -> str | None:
    """A recording is made to be committed, so it must pass the search that a pack gets."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            audit("pack", *flags(out=Path(scratch, "recording.zst")), "--", recording)
        except Error as error:
            found = str(error).partition("\nhint:")[0]
            return f"The recording is not kept: {found}\nIf that is no secret, mark the test with `accept=True`."
    return None


def describe(replay: dict[str, Any]) -> str | None:
    parts = [f"{found['message']}\n{found['diff']}" for found in replay["divergences"]]
    rules = sorted({rule for found in replay["divergences"] for rule in found["suggestions"]})
    parts += [f"{it['file']}: {it['message']}" for it in replay["findings"] if it["code"] not in HARMLESS_FINDINGS]
    if not parts:
        return None
    way_out = "If the change is meant, record again with `pytest --sealrun-record-all`."
    way_out += f" If it is incidental, mark the test with `ignore={rules}`." if rules else ""
    return "\n".join(["The test diverged from its recording.", *parts, way_out])


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup(MARK)
    group.addoption(
        "--sealrun-record", action="store_true", help="make live calls for the tests that have no recording"
    )
    group.addoption("--sealrun-record-all", action="store_true", help="make live calls, and replace the recordings")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARK}(ignore=[], allow_hosts=[]): replay the test's recorded model calls")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """It comes before all of the test's fixtures, so that a client which one of those makes finds the proxy."""
    if mark := item.get_closest_marker(MARK):
        try:
            item.config.stash[SESSION] = Session(item, dict(mark.kwargs))
        except Error as error:
            item.stash[REFUSAL] = str(error)
            raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """The report is the one place where the outcome is known for every kind of test, `unittest`'s too."""
    report = yield
    session = item.config.stash.get(SESSION, None)
    problem = item.stash.get(REFUSAL, None) if report.when == "setup" else None
    if session and report.when == "teardown":
        session.close()
        del item.config.stash[SESSION]
    elif session and item.stash.get(IN_CALL, False):
        session.has_failed |= report.failed
    elif session and (report.when == "call" or not report.passed):
        is_expected = report.passed or hasattr(report, "wasxfail")
        problem = session.finish(has_passed=is_expected and not session.has_failed)
        # A recording's test has its own failure to show, and a skipped one need not make its calls.
        if not is_expected and (report.skipped or (session.records and not session.offline.refused)):
            problem = None
    if problem:
        # A divergence shows in the test as an error of its client's, and the diff says more.
        report.outcome, report.longrepr = "failed", problem
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    item.stash[IN_CALL] = True
    try:
        return (yield)
    finally:
        item.stash[IN_CALL] = False
