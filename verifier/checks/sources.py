"""Whether a plan fits the runs that it builds on, and what its cells take from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .encoding import Json, dig
from .findings import need
from .plans import Plan, models_of, score_stands, shows_labels, work_of

if TYPE_CHECKING:
    from .episode import Episode
    from .run import Run


def fits(condition: object, message: str) -> None:
    need(condition, "bad_source", message)


def cells_of(source: Run) -> dict[str, Json]:
    return source.plan.cells if source.plan else {}


def last_episode(source: Run, cell: Json) -> Episode | None:
    return source.episodes.get((cell["id"], source.attempts.get(cell["id"], 0)))


def outcome_in(source: Run, cell: Json) -> Episode | None:
    """The first attempt at the cell that has an outcome."""
    numbers = range(1, source.attempts.get(cell["id"], 0) + 1)
    episodes = (source.episodes.get((cell["id"], number)) for number in numbers)
    return next((episode for episode in episodes if episode and episode.has_outcome), None)


def check_rescore(plan: Plan, source: Run) -> None:
    theirs = cells_of(source)
    fits(plan.cells.keys() == theirs.keys(), "a rescore has other cells than its source")
    for name, cell in plan.cells.items():
        fits(not cell["setup"].get("program"), "a program cell can't be rescored")
        fits(work_of(cell) == work_of(theirs[name]), f"a rescore changes the work of the cell {name}")


def check_fork(plan: Plan, fork: Json, source: Run) -> None:
    is_there = fork["cell"] in cells_of(source) and 1 <= fork["attempt"] <= source.attempts.get(fork["cell"], 0)
    fits(is_there, "the source has no such attempt")
    episode = source.episodes.get((fork["cell"], fork["attempt"]))
    forked = episode.cell if episode else cells_of(source)[fork["cell"]]
    for cell in plan.cells.values():
        fits(cell["task"]["id"] == forked["task"]["id"], "a fork has another task than its source")
        fits(bool(cell["setup"].get("agent")) == bool(forked["setup"].get("agent")), "a fork has another kind of agent")


def check_reusable(source: Run) -> None:
    is_finished = source.plan and not source.is_open and len(source.scored) == len(source.plan.cells)
    fits(is_finished and not source.created.get("shard"), "a reused run is not whole and finished")
    run: Run | None = source
    while run and run.plan:
        fits(run.rules > 1 and not dig(run.plan.study, "derived", "fork"), "a reused run has forks, or rules version 1")
        run = run.source


def has_work_of(source: Run, cell: Json) -> bool:
    own = cells_of(source).get(cell["id"])
    if own is None or work_of(own) != work_of(cell):
        return False
    return own["task"].get("labels") == cell["task"].get("labels") or not shows_labels(cell["setup"])


def reused_episode(reused: list[Run], cell: Json) -> Episode | None:
    """If the cell is reused, the last attempt at it in the run that has its work."""
    having = [source for source in reused if has_work_of(source, cell)]
    fits(len(having) < 2, "two reused runs have one cell")
    return last_episode(having[0], cell) if having else None


def check_reuse(plan: Plan, reused: list[Run]) -> None:
    fits(not reused or (plan.study.get("rules", 1) > 1 and not plan.study.get("derived")), "such a run reuses no cells")
    idle = set(plan.models) if reused else set()
    workspaces: dict[tuple[str, int], str | None] = {}
    for cell in plan.cells.values() if reused else ():
        episode = reused_episode(reused, cell)
        if not episode:
            idle -= {model["name"] for model in models_of(cell["setup"])}
            continue
        asked = [scorer for scorer in cell["setup"]["scorers"] if not score_stands(scorer, episode.cell, cell)]
        idle -= {dig(scorer, "kind", "judge", "model", "name") for scorer in asked}
        first = workspaces.setdefault((cell["task"]["id"], cell["seed"]), episode.workspace)
        fits(first == episode.workspace, "reused cells of one task and seed began with different workspaces")
    fits((dig(plan.study, "reuse", "idle") or []) == sorted(idle), "the plan misstates its idle models")
