"""Studies and runs: their tasks, their tables, resuming, and the steps after a run."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import datasets
import duckdb
import pandas
import polars
import pyarrow
import pytest
import sealrun
from conftest import after, audit, call, column, evidence, plain_audit, tasks
from sealrun._fingerprint import fingerprint

PROJECT = Path(__file__).parents[2]


def study(server, count=4, **keys):
    return sealrun.Study(**{"tasks": tasks(count), "models": {"m": server.model}, "scorers": ["numeric"], **keys})


ROWS = {"id": ["007", "8", "x"], "question": ["a", "b", "c"], "answer": [42, 7, 42]}


@pytest.mark.parametrize(
    "rows",
    [
        pandas.DataFrame(ROWS),
        pandas.DataFrame(ROWS).set_index("id"),
        pandas.DataFrame(ROWS, index=[9, 9, 4]),
        pandas.DataFrame(ROWS).to_dict("records"),
        polars.DataFrame(ROWS),
        pyarrow.table(ROWS),
        datasets.Dataset.from_dict({name: [values[0], *values[::-1]] for name, values in ROWS.items()}).select(
            [3, 2, 1]
        ),
    ],
    ids=lambda rows: type(rows).__module__,
)
def test_tasks_can_be_any_table(server, rows):
    run = study(server, tasks={"rows": rows, "input": "question", "target": "answer"}).run("run")
    assert column(run, "task") == ROWS["id"] and column(run, "numeric") == [1, 0, 1]


def test_a_missing_target_in_a_frame_is_refused_and_a_small_float_keeps_its_digits(server):
    frame = pandas.DataFrame({"input": ["a", "b"], "target": pandas.array([0.1, None], "float32")})
    for rows in (frame, frame.to_dict("records")):
        with pytest.raises(sealrun.Error, match="target"):
            study(server, tasks=rows)
    server.reply = lambda request: "0.1"
    assert column(study(server, tasks=frame[:1]).run("run"), "numeric") == [1]


def test_pandas_polars_and_duckdb_take_the_tables(server):
    cells = study(server).run().cells()
    assert cells.to_pandas()["numeric"].sum() == polars.from_arrow(cells)["numeric"].sum() == 4
    assert duckdb.sql("select sum(numeric) from cells").fetchall() == [(4,)]
    assert "sealed by the author" in cells.schema.metadata[b"stamps"].decode()
    assert Path("runs/study-1/run.jsonl").exists()


def test_wrong_evidence_raises_and_an_unknown_signer_warns(server, monkeypatch):
    run = study(server).run("run")
    with pytest.raises(sealrun.EvidenceError, match="root"):
        sealrun.open(run.pack("run.zst"), root="0" * 64)
    assert sealrun.open("run.zst", root=run.root).verified
    journal = next(Path("run/episodes").rglob("*.jsonl"))
    journal.write_text(journal.read_text().replace("42", "43"))
    for step in (lambda: sealrun.open("run"), lambda: sealrun.compare("run", "run.zst"), sealrun.Run("run").cells):
        with pytest.raises(sealrun.EvidenceError):
            step()
    with pytest.warns(sealrun.UnprovedWarning):
        assert not sealrun.open(PROJECT / "journals/v1/calculator").verified
    assert sealrun.open(PROJECT / "journals/v1/calculator", trust=PROJECT / "journals/signer.pub").verified


def test_register_compare_rescore_replay_and_reuse(server):
    first = study(server, 6)
    assert len(first.register("plan.json")) == 64 and len(first.forecast()["cells"]) == 6
    a = first.run("a", registration="plan.json")
    assert a.report["verdicts"]["registration"] != "not_applicable"
    server.reply = lambda request: "41"
    b = first.run("b")
    [difference] = sealrun.compare(a, b)["pairings"][0]["differences"]
    assert difference["estimate"] == -1 and "numeric" in repr(sealrun.compare(a, b))
    assert sealrun.compare(b, a, fail_if_worse=True) and not sealrun.compare(a, b, fail_if_worse=True)
    assert "numeric" in str(sealrun.compare(a, b, figures="figures")) and list(Path("figures").glob("*.svg"))
    Path("other.toml").write_text('[[analysis.summaries]]\nendpoint = "output_tokens"')
    assert "not preregistered" in str(a.analyze(plan="other.toml"))
    with pytest.raises(sealrun.Error, match="roots.pem"):
        sealrun.open(a, tsa_roots="roots.pem")
    with pytest.raises(sealrun.Error, match="t1"):
        sealrun.compare(a, first.run("trial", tasks=["t0"]))

    asked = len(server.seen)
    assert column(first.replace(scorers={"short": lambda it: len(it.answer)}).rescore(b, "c"), "short") == [2] * 6
    assert a.replay() and first.replay(a)
    changed = first.replace(agent={"system": "<b>New.</b>"}).replay(a)
    assert not changed and "New." in str(changed) and "<b>" not in changed._repr_html_()
    assert len(server.seen) == asked
    assert column(first.replace(tasks=tasks(7)).run("d", reuse=a), "numeric") == [1] * 6 + [0]
    assert "42" in a.transcript("t0") and "<svg" not in a.analyze(out="results")._repr_html_()
    assert Path("results/report.html").exists()


def test_a_table_is_imported():
    Path("table.csv").write_text("task,right\na,1\nb,0\n")
    analysis = '[analysis.endpoints]\nright = { range = [0, 1] }\n[[analysis.summaries]]\nendpoint = "right"\n'
    Path("study.toml").write_text("[table]\n" + analysis)
    assert sealrun.import_table("table.csv", study="study.toml", out="run").analyze()["summaries"][0]["estimate"] == 0.5
    with pytest.raises(sealrun.Error, match="absent.csv"):
        sealrun.import_table("absent.csv", study="study.toml", out="other")


def test_async_functions_run_on_the_callers_loop_and_a_plain_run_works_within_one(server):
    async def main():
        loop = asyncio.get_running_loop()

        @sealrun.scorer(ignore=["loop"])
        async def here(episode):
            return asyncio.get_running_loop() is loop

        own = study(server, scorers=[here])
        runs = await asyncio.gather(own.run_async("a"), own.run_async("b"))
        return [column(run, "here") for run in [*runs, own.run("c")]]

    assert asyncio.run(main()) == [[1] * 4, [1] * 4, [0] * 4]


def test_an_interrupt_pauses_once_the_call_in_flight_is_journaled(server, capsys):
    def reply(request):
        if len(server.seen) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            while "Pausing" not in capsys.readouterr().err:
                threading.Event().wait(0.01)
        return "42"

    server.reply = reply
    with pytest.raises(KeyboardInterrupt) as interrupt:
        study(server).run("run", jobs=1)
    assert "resume=True" in interrupt.value.__notes__[0]
    assert column(sealrun.Run("run"), "numeric") == [1, 1, None, None]
    assert column(study(server).run("run", resume=True, progress=True), "numeric") == [1] * 4
    assert len(server.seen) == 4 and "4/4 cells" in capsys.readouterr().err


def test_cancelling_an_async_run_pauses_it(server):
    async def main():
        asked = asyncio.Event()

        @sealrun.scorer(ignore=["asked"])
        async def waits(episode):
            asked.set()
            await asyncio.sleep(0.3)
            return 1

        running = asyncio.create_task(study(server, scorers=[waits]).run_async("run", jobs=1))
        await asked.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    assert column(sealrun.Run("run"), "waits") == [1, None, None, None]


SCRIPT = """
import argparse, dataclasses, re, string, sys, typing, helpers, pydantic, sealrun
RECORDS = {"a": "42", "set": {"x", "y", "z"}, "pattern": re.compile("a")}
CACHE = {}
def clean(text):
    return helpers.tidy(text)
class Shelf:
    def get(self, key):
        return RECORDS[key]
SHELF = Shelf()
ARGS = argparse.Namespace(least=1)
TEMPLATE = string.Template("$a")
class Note(pydantic.BaseModel):
    text: str = "note"
class Pair(typing.NamedTuple):
    left: int
    def twice(self):
        return self.left * 2
PAIR = Pair(1)
@dataclasses.dataclass
class Place:
    name: str
    def __post_init__(self):
        self.name = self.name.title()
@sealrun.tool(stateless=True, ignore=["CACHE"])
def lookup(key: str, suffix: str = "", place: Place | None = None) -> str:
    import late
    from package import inner
    ARGS, TEMPLATE, Note(), PAIR
    CACHE[key] = len(CACHE)
    return clean(SHELF.get(key)) + suffix + late.END
def within(margin):
    return lambda episode: abs(int(episode.answer) - 42) <= margin
rows = [{"input": str(n)} for n in range(4)]
study = sealrun.Study(tasks=rows, models={"m": MODEL}, tools=[lookup], scorers={"near": within(1)})
if sys.argv[1] == "begin":
    study.run("run", stop_after=1, jobs=1)
study.run("run", resume=True, stop_after=1, jobs=1)
"""


EDITS = [
    ("main.py", "+ suffix", "+ suffix + ''"),
    ("main.py", '"42"', '"43"'),
    ("main.py", "helpers.tidy(text)", "helpers.tidy(text.lower())"),
    ("main.py", "RECORDS[key]", "RECORDS[key.lower()]"),
    ("main.py", "within(1)", "within(2)"),
    ("main.py", "<= margin", "< margin"),
    ("main.py", 'str = ""', 'str = "!"'),
    ("helpers.py", "strip()", "rstrip()"),
    ("late.py", '""', '" "'),
    ("package/inner.py", "1", "2"),
    ("main.py", "least=1", "least=2"),
    ("main.py", '"$a"', '"$b"'),
    ("main.py", '"note"', '"other"'),
    ("main.py", "left * 2", "left * 3"),
    ("main.py", "title()", "upper()"),
]


def test_a_change_to_what_a_function_uses_is_noticed_at_a_resume(server):
    def script(word):
        return subprocess.run([sys.executable, "-B", "-W", "ignore", "main.py", word], capture_output=True, text=True)

    server.reply = after(call("lookup", key="a"))
    Path("main.py").write_text(SCRIPT.replace("MODEL", repr(server.model)))
    Path("helpers.py").write_text("def tidy(text):\n    return text.strip()\n")
    Path("late.py").write_text('END = ""\n')
    Path("package").mkdir()
    Path("package/inner.py").write_text("ONE = 1\n")
    assert script("begin").stderr == ""
    for file, old, new in EDITS:
        before = Path(file).read_text()
        Path(file).write_text(before.replace(old, new))
        assert "have changed" in script("resume").stderr, new
        Path(file).write_text(before)
    Path("main.py").write_text("# Lines have moved.\n" + Path("main.py").read_text())
    assert script("resume").stderr == ""


def test_reuse_notices_a_label_that_a_tool_reads_and_puts_up_with_a_cache(server):
    cache = {}

    @sealrun.tool(ignore=["cache"])
    def read(task: sealrun.Task | None = None) -> int:
        return cache.setdefault(task.labels["label"], task.labels["label"])

    def labelled(*labels):
        rows = [{"input": "?", "target": 42, "label": label} for label in labels]
        return study(server, tasks={"rows": rows, "labels": ["label"]}, tools=[read])

    server.reply = after(call("read"))
    first = labelled(0, 0)
    run = first.run("first")
    assert column(first.run("same", reuse=run), "numeric") == [0, 0] and len(server.seen) == 4
    assert column(labelled(42, 0).run("relabelled", reuse=run), "numeric") == [1, 0]
    assert len(server.seen) == 6


def test_a_tool_that_changes_what_episodes_share_gets_no_score(server):
    account = {"balance": 0}

    def deposit() -> int:
        account["balance"] += 42
        return account["balance"]

    server.reply = after(call("deposit"))
    with pytest.raises(sealrun.Paused, match="`account` has changed") as paused:
        study(server, tools=[deposit]).run("run")
    assert paused.value.summary["scored"] == 0


def test_a_scorers_log_is_warned_of_and_keeps_no_cell_from_being_reused(server):
    answers = []

    def noted(episode) -> bool:
        answers.append(episode.answer)
        return True

    logging = study(server, scorers=[noted])
    with pytest.warns(RuntimeWarning, match="all episodes share it"):
        run = logging.run("first")
    logging.run("same", reuse=run)
    assert len(answers) == len(server.seen) == 4


def test_a_frames_hash_covers_each_row_of_a_repeated_label():
    frames = [pandas.DataFrame({"value": [value, 0]}, index=[0, 0]) for value in (1, 1, 2)]
    first, same, other = map(fingerprint, frames)
    assert first == same != other


def test_a_data_sets_transform_is_applied(server):
    rows = datasets.Dataset.from_dict({"input": ["?"], "target": [1]})
    assert column(
        study(server, tasks=rows.with_transform(lambda batch: batch | {"target": [42]})).run(), "numeric"
    ) == [1]


TOOLS = """
import os, sealrun
print("imported", os.getpid())

@sealrun.tool(stateless=True)
def whoami() -> int:
    '''Name the process.'''
    print("noise")
    return os.getpid()

class Counter:
    count = 0
    def __call__(self, crash: bool) -> int:
        self.count += 1
        if crash and not os.path.exists("crashed"):
            open("crashed", "w").close()
            os._exit(1)
        return self.count

def length(episode) -> float:
    return float(episode.answer)
"""


def write_study(server):
    Path("tools.py").write_text(TOOLS)
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in tasks(4)))
    study = f"""
        tasks.path = "tasks.jsonl"
        models.m = {{ base_url = "{server.url}", model = "m", stream = false }}
        tools.whoami.python = "tools.py:whoami"
        tools.count.python = "tools.py:Counter"
        scorers.value.python = "tools.py:length"
    """
    Path("study.toml").write_text(textwrap.dedent(study))


def test_a_study_file_names_functions_that_one_process_serves(server, monkeypatch):
    write_study(server)
    server.reply = after(call("whoami"))
    assert audit("run study.toml --out run").count("imported") == 1
    assert len(set(column(sealrun.open("run"), "value"))) == 1
    assert len(set(column(sealrun.Study.load("study.toml").run("loaded"), "value"))) == 1
    assert sys.prefix not in evidence("run")

    assert "imported" in audit("replay run --study study.toml")
    with monkeypatch.context() as stranger:
        stranger.setenv("AUDIT_HOME", "reviewer")
        for command in ("replay run", "rescore run --out again"):
            assert audit(f"{command} --study study.toml", 2).startswith("error: study.toml, line 4")

    monkeypatch.setenv("AUDIT_PYTHON", sys.executable)
    plain_audit("run study.toml --out paused --stop-after 1", 3)
    Path("tools.py").write_text(TOOLS.replace("float(episode.answer)", "1.0"))
    assert "have changed" in plain_audit("run study.toml --out paused --resume", 2)
    Path("tools.py").write_text(TOOLS + "1 / 0\n")
    said = plain_audit("run study.toml --out other", 2)
    assert "study.toml, line 4" in said and "ZeroDivisionError" in said
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    monkeypatch.setenv("AUDIT_PYTHON", "bare/bin/python")
    assert "can't import sealrun" in plain_audit("run study.toml --out other", 2)


def test_a_process_that_dies_takes_its_episodes_state_with_it_and_is_started_again(server):
    write_study(server)
    server.reply = after(call("count", crash=False), call("count", crash=True), call("count", crash=False))
    assert audit("run study.toml --out run").count("imported") == 2
    assert column(sealrun.open("run"), "value") == [3] * 4


def test_importing_the_package_loads_nothing_heavy():
    names = subprocess.check_output(
        [sys.executable, "-c", "import sys, sealrun; print(*sys.modules)"], text=True
    ).split()
    assert not {"sealrun._native", "pyarrow", "pandas", "msgspec", "asyncio", "inspect_ai"} & set(names)
