"""Tools, scorers, interventions, backends and agents as functions."""

import asyncio
import enum
import functools
import json
import sqlite3
import time
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import numpy
import openai
import pydantic
import pytest
import sealrun
from conftest import after, call, column, evidence, plain_audit, results, tasks

RECORDS = {"a": "42"}


@sealrun.tool(stateless=True)
def lookup(key: str) -> str:
    """Look up a record.

    Args:
        key: The record's key.
    """
    return RECORDS[key]


@sealrun.scorer
def exact(episode) -> float:
    return float(episode.answer == episode.target)


def study(server, count=2, **keys):
    return sealrun.Study(**{"tasks": tasks(count), "models": {"m": server.model}, "scorers": [exact], **keys})


def test_a_run_of_functions_verifies_and_replays_without_them(server):
    server.reply = after(call("lookup", key="a"))
    rows = [*tasks(3), {"id": "other", "input": "?", "target": "7"}]
    study(server, tasks=rows, tools=[lookup]).run("runs/first")

    run = sealrun.open("runs/first")
    assert run.cells().to_pandas()["exact"].tolist() == [1, 1, 1, 0]
    assert run.analyze()["summaries"][0]["estimate"] == 0.75
    assert run.query("select count(*) n from tool_calls where output = '42'").to_pylist() == [{"n": 4}]
    assert "Verified" in plain_audit("verify runs/first")
    plain_audit("replay runs/first")
    assert server.seen[0]["tools"][0]["function"] == {
        "name": "lookup",
        "description": "Look up a record.",
        "parameters": {
            "type": "object",
            "properties": {"key": {"type": "string", "description": "The record's key."}},
            "required": ["key"],
            "additionalProperties": False,
        },
    }


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: int


class Note(pydantic.BaseModel):
    title: str


def test_arguments_come_as_their_types_and_a_wrong_one_is_told_to_the_model(server):
    def draw(
        colour: Colour,
        points: list[Point],
        note: Note,
        task: sealrun.Task,
        title: Annotated[str, "A title."] = "none",
        size: Literal["s", "l"] | None = None,
    ):
        return {"said": f"{colour.name} {points[0].x} {note.title} {task.id} {title} {size}", "n": numpy.int64(3)}

    right = {"colour": "red", "points": [{"x": 1}], "note": {"title": "n"}}
    wrong = [right | {"points": [{"x": "1"}]}, right | {"task": "t9"}, right | {"note": {}}, {}]
    server.reply = after(*(call("draw", **arguments) for arguments in [*wrong, right]))
    study(server, 1, tools=[draw]).run("run")
    *told, answer = results(server.seen[-1])
    assert all("The arguments are wrong" in text and "exit status" not in text for text in told)
    assert json.loads(answer) == {"said": "RED 1 n t0 none None", "n": 3}
    schema = server.seen[0]["tools"][0]["function"]["parameters"]
    assert list(schema["properties"]) == ["colour", "points", "note", "title", "size"]
    assert schema["properties"]["title"]["description"] == "A title." and "$ref" not in json.dumps(schema)


def test_what_a_partial_has_fixed_is_not_the_models_to_choose(server):
    def read(key: str, table: str) -> str:
        """Read."""
        return table

    server.reply = after(call("read", key="a", table="secret"), call("read", key="a"))
    study(server, 1, tools=[functools.partial(read, table="open")]).run("run")
    assert "unknown field `table`" in results(server.seen[-1])[0] and results(server.seen[-1])[1] == "open"


@pytest.mark.parametrize("error", [KeyError("b"), SystemExit(0), KeyboardInterrupt(), asyncio.CancelledError()])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tools_exception_keeps_its_traceback_and_gives_no_score(server, error, is_async):
    def broken() -> str:
        raise error

    async def later() -> str:
        return broken()

    server.reply = after(call("tool"))
    with pytest.raises(sealrun.Paused, match=type(error).__name__) as paused:
        study(server, 1, tools={"tool": later if is_async else broken}).run("run")
    assert paused.value.__cause__ is error and "raise error" in evidence("run")
    with pytest.warns(sealrun.UnprovedWarning):
        run = sealrun.open("run")
    assert column(run, "exact") == [None] and len(server.seen) == 1
    with pytest.raises(sealrun.Error, match="failed"):
        run.analyze()


def test_a_tool_error_and_a_timeout_are_shown_to_the_model(server):
    def picky() -> str:
        raise sealrun.ToolError("no such record \ud800")

    @sealrun.tool(timeout=0.1)
    async def slow() -> str:
        await asyncio.sleep(600)

    server.reply = after(call("picky"), call("slow"), call("lookup", key="a"))
    run = study(server, 1, tools=[picky, slow, lookup]).run("run")
    assert run.query("select outcome from tool_calls")["outcome"].to_pylist() == ["error", "timeout", "ok"]
    assert "no such record" in results(server.seen[-1])[0] and column(run, "exact") == [1]


@pytest.mark.parametrize("value", [None, float("nan"), "1", [1], {"other": 1}, ZeroDivisionError()])
def test_a_scorer_that_gives_no_number_gives_no_score_and_can_be_mended(server, value):
    def score(episode):
        if isinstance(value, Exception):
            raise value
        return value

    with pytest.raises(sealrun.Paused):
        study(server, scorers=[score]).run("run")
    assert column(sealrun.Run("run"), "score") == [None, None]
    mended = study(server, scorers={"score": exact})
    with pytest.raises(sealrun.Error, match="changed"):
        mended.run("run", resume=True)
    mended.amend("run", reason="mended")
    assert column(mended.run("run", resume=True), "score") == [1, 1] and len(server.seen) == 2


class Marks(TypedDict):
    right: bool
    looked: bool


def test_a_scorer_sees_the_whole_episode_and_gives_several_metrics(server):
    async def marks(episode) -> Marks:
        return {"right": numpy.bool_(episode.answer == "42"), "looked": episode.calls[0].name == "lookup"}

    @sealrun.scorer(metrics=["steps"])
    def size(episode) -> dict[str, int]:
        assert [message.role for message in episode.messages][-3:] == ["assistant", "tool", "assistant"]
        return {"steps": len(episode.calls)}

    server.reply = after(call("lookup", key="a"))
    run = study(server, tools=[lookup], scorers=[marks, size, "numeric"]).run("run")
    assert [column(run, name) for name in ("right", "looked", "steps", "numeric")] == [[1, 1]] * 4
    assert run.analyze()["summaries"][0]["interval"] == "wilson"


CLOSED = []


@sealrun.tool(ignore=["CLOSED"])
class Account:
    def __init__(self, task):
        self.task = task
        self.book = sqlite3.connect(":memory:")
        self.book.execute("create table entries (amount)")

    def deposit(self, amount: int) -> int:
        """Pay in."""
        self.book.execute("insert into entries values (?)", [amount])
        time.sleep(0.01)
        return self.balance()

    @sealrun.tool(state=True)
    def balance(self) -> int:
        return self.book.execute("select coalesce(sum(amount), 0) from entries").fetchone()[0]

    def close(self):
        self.book.close()
        CLOSED.append(self.task.id)


def balance_left(episode) -> float:
    return float(episode.state["balance"])


def test_a_class_gives_each_episode_its_own_state_and_a_restart_a_new_one(server):
    CLOSED.clear()
    deposits = [call("deposit", amount=40), call("deposit", amount=2)]
    server.reply = after(*deposits)
    run = study(server, 8, tools=[Account], scorers=[exact, balance_left]).run("run", jobs=8)
    assert column(run, "exact") == [1] * 8 and column(run, "balance_left") == [42] * 8
    assert sorted(CLOSED) == [f"t{n}" for n in range(8)]
    assert [tool["function"]["name"] for tool in server.seen[0]["tools"]] == ["deposit"]

    steps = iter([deposits[0], call("restart_session"), deposits[1], "done"])
    server.reply = lambda request: next(steps)
    run = study(server, 1, tools=[Account], scorers=[balance_left], limits={"sessions": 2}).run("again")
    assert column(run, "balance_left") == [2]


def test_an_episode_whose_object_a_pause_has_lost_begins_again(server):
    deposits = after(call("deposit", amount=40), call("deposit", amount=2))
    server.reply = lambda request: 401 if results(request) else deposits(request)
    accounts = study(server, 1, tools=[Account], scorers=[balance_left])
    with pytest.raises(sealrun.Paused, match="blocked"):
        accounts.run("run")
    server.reply = deposits
    run = accounts.run("run", resume=True)
    assert column(run, "balance_left") == [42] and column(run, "attempts") == [2]


def test_an_intervention_changes_the_prompt_and_its_failure_gives_no_score(server):
    @sealrun.intervention(place="append")
    def hint(prompt):
        return f"Hint for {prompt.task.id}."

    server.reply = lambda request: "42" if "Question 1\n\nHint for t1." in request["messages"][-1]["content"] else "no"
    arms = {"plain": {"baseline": True}, "hint": {"intervention": hint}}
    assert column(study(server, arms=arms).run("run"), "exact") == [0, 0, 0, 1]

    arms["hint"] = {"intervention": lambda prompt: None}
    with pytest.raises(sealrun.Paused, match="must return text"):
        study(server, arms=arms).run("broken")
    assert column(sealrun.Run("broken"), "exact") == [0, None, 0, None]


def test_a_backend_is_metered_and_stamped_and_its_exception_gives_no_score():
    async def rules(request):
        if request.messages[-1]["role"] == "tool":
            return sealrun.Reply(text="42", input_tokens=20, output_tokens=1)
        return sealrun.Reply(calls=[sealrun.Call("lookup", '{"key": "a"}')], input_tokens=10, output_tokens=2)

    keys = {"tasks": tasks(2), "tools": [lookup], "scorers": [exact]}
    run = sealrun.Study(models={"m": rules}, **keys).run("run")
    assert column(run, "exact") == [1, 1] and column(run, "output_tokens") == [3, 3]
    assert any("author's own code" in stamp for stamp in run.stamps)

    with pytest.raises(sealrun.Paused, match="ZeroDivisionError"):
        sealrun.Study(models={"m": {"python": lambda request: 1 / 0, "retries": 0}}, **keys).run("broken")
    assert column(sealrun.Run("broken"), "exact") == [None, None]


def test_an_agent_is_metered_behind_the_proxy(server):
    def solve(assignment):
        client = openai.OpenAI(base_url=assignment.base_url, api_key=assignment.api_key)
        messages = [{"role": "system", "content": assignment.system}, {"role": "user", "content": assignment.input}]
        replies = [client.chat.completions.create(model=assignment.model, messages=messages) for _ in range(2)]
        return replies[-1].choices[0].message.content.strip("!")

    server.reply = lambda request: "42!"
    agent = {"python": solve, "system": "Be brief."}
    run = study(server, agent=agent).run("run")
    assert column(run, "exact") == [1, 1] and column(run, "model_calls") == [2, 2]
    assert server.seen[0]["messages"][0]["content"] == "Be brief."
    run = study(server, agent=agent, limits={"model_calls": 1}).run("short")
    assert column(run, "status") == ["tokens_exhausted"] * 2 and column(run, "exact") == [0, 0]


def test_an_agent_that_votes_gets_a_seed_for_each_draw_whatever_the_server_fails(server):
    def vote(assignment):
        client = openai.OpenAI(base_url=assignment.base_url, api_key=assignment.api_key)
        for own in ({}, {}, {}, {"seed": 7}, {"seed": 8}, {"seed": 7}):
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}], **own)

    server.reply = lambda request: 503 if len(server.seen) == 2 else "42"
    study(server, 1, agent=vote, seeds=[5, 6]).run("run", jobs=1)
    first, failed, second, third, own, other, own_again, *of_next_cell = (request["seed"] for request in server.seen)
    assert first == own == own_again == 5 and failed == second and len({first, second, third}) == 3 and other != own
    assert of_next_cell[0] == 6 and not {first, second, third} & set(of_next_cell)
    plain_audit("verify run")


def test_one_function_can_be_marked_for_two_arms(server):
    def hint(prompt):
        return "Hint"

    arms = {place: {"intervention": sealrun.intervention(hint, place=place)} for place in ("prepend", "append")}
    study(server, 1, arms={"plain": {"baseline": True}, **arms}).run("run")
    asked = {request["messages"][-1]["content"] for request in server.seen}
    assert asked == {"Question 0", "Hint\n\nQuestion 0", "Question 0\n\nHint"}


class Shop:
    def __init__(self, given: "sealrun.Task | None" = None):
        self.given = given

    @staticmethod
    def hours(day: str) -> str:
        """Give the hours.

        Args:
            day: A weekday.

        They are in local time.
        """
        return day

    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @functools.cache  # noqa: B019
    def task(self) -> str:
        return self.given.id


def test_static_and_decorated_methods_are_tools_too(server):
    server.reply = after(call("hours", day="Monday"), call("kind"), call("task"))
    study(server, 1, tools=[Shop]).run("run")
    assert results(server.seen[-1]) == ["Monday", "Shop", "t0"]
    assert server.seen[0]["tools"][0]["function"]["description"] == "Give the hours.\nThey are in local time."


def test_an_object_in_the_place_of_an_answer_gives_no_score(server):
    def solve(assignment):
        client = openai.OpenAI(base_url=assignment.base_url, api_key=assignment.api_key)
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}])

    def listed(request):
        return sealrun.Reply(text=["42"], input_tokens=1, output_tokens=1)

    for keys in ({"agent": solve}, {"models": {"m": {"python": listed, "retries": 0}}}):
        with pytest.raises(sealrun.Paused, match="TypeError"):
            study(server, 1, **keys).run()


@dataclass
class Owned:
    owner: str

    def name(self) -> str:
        return self.owner


def fielded(size: int = pydantic.Field(3)):
    return size


def untyped(key):
    return key


def several(episode) -> dict[str, float]:
    return {}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tools": [untyped]}, "`key` has no type hint"),
        ({"tools": [Owned]}, "needs a `owner`"),
        ({"tools": [fielded]}, "has a `Field` as its default"),
        ({"tools": [exact]}, "marked with `@sealrun.scorer`"),
        ({"tools": [lookup, lookup]}, "a name of its own"),
        ({"scorers": {"s": lambda answer, target: 1}}, "one argument, a `sealrun.Episode`"),
        ({"scorers": [several]}, "must name them"),
        ({"limts": {}}, "limits"),
        ({"tasks": ["2 + 2?"]}, "task 1 is a str"),
        ({"tasks": [{"input": "a"}, {"question": "b"}]}, "<tasks>, line 2"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(server, keys, message):
    with pytest.raises(sealrun.Error, match=message):
        study(server, **keys)
