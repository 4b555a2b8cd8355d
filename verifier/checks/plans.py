"""The plan and the targets."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from .encoding import MIB, Json, dig, is_too_wide, members, parse, sha, spelled
from .findings import need, order
from .folder import Folder
from .shapes import shaped, stated

# All that the `study` line of an import states, besides its targets' hash of zeros.
IMPORT_FIELDS = {"name", "rules", "analysis", "table", "logs", "targets"}


@dataclass
class Plan:
    digest: str
    study: Json
    cells: dict[str, Json] = field(default_factory=dict)
    models: dict[str, Json] = field(default_factory=dict)

    @property
    def meanings(self) -> Json:
        return dict(self.study.get("meanings", {}))

    @property
    def origin(self) -> str:
        if self.study.get("table") or self.study.get("logs"):
            return "imported"
        return "observed" if any(cell["setup"].get("agent") for cell in self.cells.values()) else "executed"


def can_split(plan: Plan, count: int) -> bool:
    tasks = {cell["task"]["id"] for cell in plan.cells.values()}
    builds_on_others = plan.study.get("derived") or dig(plan.study, "reuse", "runs") or plan.study.get("scan")
    return 1 <= count <= min(len(tasks), 10_000) and not builds_on_others


def shows_labels(setup: Json) -> bool:
    """Whether code that does a cell's work is given the task's labels."""
    tools = [*setup["tools"], *setup.get("state_tools", [])]
    programs = [*(dig(tool, "kind", "command", "program") for tool in tools), dig(setup, "agent", "program")]
    others = [dig(setup, "intervention", "by", "command"), setup.get("observer"), setup.get("program")]
    return any(dig(program, "function") for program in programs) or any(others)


def work_of(cell: Json) -> Json:
    """A cell without what only its scorers depend on."""
    task = {key: value for key, value in cell["task"].items() if key not in ("target", "labels", "tests")}
    return cell | {"task": task, "setup": cell["setup"] | {"scorers": []}}


def columns_of(scorer: Json) -> list[str]:
    return list(scorer.get("metrics") or [scorer["name"]])


def is_pairwise(scorer: Json) -> bool:
    return any(dig(scorer, "kind", kind, "against") for kind in ("judge", "panel"))


def score_stands(scorer: Json, scored: Json, now: Json) -> bool:
    """Whether this scorer's scores still count once the cell `scored` has become the cell `now`."""
    before, after, is_command = scored["task"], now["task"], bool(dig(scorer, "kind", "command"))
    return (
        (is_command or bool(dig(scorer, "kind", "judge")))
        and not is_pairwise(scorer)
        and all(scorer in cell["setup"]["scorers"] for cell in (scored, now))
        and before["target"] == after["target"]
        and dig(before, "tests", scorer["name"]) == dig(after, "tests", scorer["name"])
        and (before.get("labels") == after.get("labels") or not is_command)
    )


def standing_scores(scored: Json, now: Json) -> set[str]:
    standing = [scorer for scorer in now["setup"]["scorers"] if score_stands(scorer, scored, now)]
    return {name for scorer in standing for name in columns_of(scorer)}


def part_of(plan: Plan, shard: Json | None) -> Plan:
    if not shard:
        return plan
    order(can_split(plan, shard["count"]) and 1 <= shard["index"] <= shard["count"], "there is no such shard")
    tasks = list(dict.fromkeys(cell["task"]["id"] for cell in plan.cells.values()))
    own = set(tasks[shard["index"] - 1 :: shard["count"]])
    cells = {name: cell for name, cell in plan.cells.items() if cell["task"]["id"] in own}
    return Plan(plan.digest, plan.study, cells, plan.models)


def blob_lines(data: bytes) -> list[str]:
    lines = data.removesuffix(b"\n").split(b"\n") if data else []
    fits = len(data) <= 1024 * MIB and not any(len(line) >= 192 * MIB or is_too_wide(line) for line in lines)
    need(fits, "malformed_plan", "a list of lines is too large")
    return [line.decode() for line in lines]


def target_hashes(lines: list[str], code: str) -> set[str]:
    for line in lines:
        shaped(parse(line, code), "Target", code)
    return {sha(line.encode()) for line in lines}


def cell_id(setup_text: str, seed: int, task_id: str) -> str:
    setup, point = json.loads(setup_text), spelled(setup_text, "point") or "{}"
    axes = "".join(sorted(f"{axis}={point[start:end]}\n" for axis, start, end in members(point)))
    return sha(f"sealrun cell v1\n{setup['model']['name']}\n{setup['arm']}\n{seed}\n{axes}\n{task_id}".encode())[:16]


def models_of(setup: Json) -> list[Json]:
    judges = [dig(scorer, "kind", "judge", "model") for scorer in setup["scorers"]]
    roles = dig(setup, "agent", "roles") or {}
    user = dig(setup, "user", "simulated", "model")
    others = [dig(setup, "intervention", "by", "model", "model"), user, *roles.values(), *judges]
    return [setup["model"], *(shaped(model, "Model", "malformed_plan") for model in others if model)]


def check_rules(named: int, run: int, code: str = "run_out_of_order") -> None:
    need(named in (1, 2), "unknown_rules", f"rules version {named} is unknown")
    need(named == run, code, f"it has rules version {named}, and its run has {run}")


def read_plan(folder: Folder, digest: str, rules: int) -> Plan:
    first, *rest = blob_lines(folder.blob(digest))
    plan = Plan(digest, shaped(dig(parse(first, "malformed_plan"), "study"), "Study", "malformed_plan"))
    check_rules(plan.study.get("rules", 1), rules)
    if plan.origin == "imported":
        check_import_plan(plan.study, rest)
        return plan
    setups: list[str] = []
    tasks: list[str] = []
    files: set[str] = set()
    for text in rest:
        line = shaped(parse(text, "malformed_plan"), "{any}", "malformed_plan")
        if list(line) == ["setup"] and not tasks:
            setup = shaped(line["setup"], "Setup", "malformed_plan")
            need(setup["scorers"] or plan.study.get("scan"), "malformed_plan", "a set-up has no scorer")
            plan.models |= {model["name"]: model for model in models_of(setup)}
            setups.append(text)
        elif list(line) == ["task"]:
            workspace = shaped(line["task"], "Task", "malformed_plan").get("workspace")
            need(not workspace or workspace["files"] in files, "malformed_plan", "no earlier line has a task's files")
            tasks.append(text)
        elif list(line) == ["cell"] and tasks:
            add_cell(plan, text, setups, tasks[-1])
        else:
            need(list(line) == ["files"], "malformed_plan", "a line is unknown or out of place")
            files.add(sha(text.encode()))
    check_grid(plan, setups, tasks)
    return plan


def check_import_plan(study: Json, further_lines: list[str]) -> None:
    given = stated(study).keys() - ({"vary"} if study.get("vary") == ["prompts"] else set())
    is_bare = given <= IMPORT_FIELDS and not given >= {"table", "logs"} and study["targets"] == "0" * 64
    need(is_bare and not further_lines, "malformed_plan", "an import's plan has more than a design and an analysis")


def check_grid(plan: Plan, setups: list[str], tasks: list[str]) -> None:
    expected = len(tasks) * len(setups) * len(plan.study["seeds"])
    need(len(plan.cells) == expected > 0, "malformed_plan", "it doesn't have a cell for each task, set-up and seed")
    ids = {cell["task"]["id"] for cell in plan.cells.values()}
    need(len(ids) == len(tasks), "malformed_plan", "a task is listed twice")
    for factor, path in (("models", ("model", "name")), ("arms", ("arm",))):
        used = {dig(json.loads(text), "setup", *path) for text in setups}
        need(sorted(used) == sorted(plan.study[factor]), "malformed_plan", f"its `{factor}` are not its set-ups'")


def add_cell(plan: Plan, text: str, setups: list[str], task_line: str) -> None:
    cell = shaped(json.loads(text)["cell"], "PlannedCell", "malformed_plan")
    seed, task = cell["seed"], json.loads(task_line)["task"]
    need(cell["setup"] < len(setups) and seed in plan.study["seeds"], "malformed_plan", "a cell is off the grid")
    setup_line = setups[cell["setup"]]
    parts = f"{sha(setup_line.encode())}\n{sha(task_line.encode())}\n{seed}\n{spelled(text, 'cell', 'texts')}"
    need(cell.pop("fingerprint") == sha(parts.encode()), "malformed_plan", "a cell's fingerprint is wrong")
    need(cell["id"] == cell_id(spelled(setup_line, "setup"), seed, task["id"]), "malformed_plan", "an id is wrong")
    need(cell["id"] not in plan.cells, "malformed_plan", "a cell is repeated")
    plan.cells[cell["id"]] = cell | {"task": task} | json.loads(setup_line)
