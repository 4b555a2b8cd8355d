"""From a `Study`'s keywords to the keys of a study file, with each function's name in its place."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _rows
from ._errors import Error, Unusable
from ._targets import Method, RawTool, as_target, methods_of, name_of


@dataclass
class Keys:
    text: str = ""
    """The study as JSON."""
    rows: bytes | None = None
    targets: dict[str, Any] = field(default_factory=dict)
    """Each function, by the name that the study has for it."""


def translate(keywords: Mapping[str, Any]) -> Keys:
    keys = Keys()
    study = {name: value for name, value in keywords.items() if value is not None}
    try:
        if "tasks" in study:
            study["tasks"] = _tasks(study["tasks"], keys)
        for kind in study.keys() & {"tools", "scorers"}:
            study[kind] = _by_name(kind, study[kind])
        for kind in [kind for kind in ("models", "tools", "scorers") if isinstance(study.get(kind), Mapping)]:
            study[kind] = {name: _table(given, keys) for name, given in study[kind].items()}
        if "agent" in study:
            study["agent"] = _with_tool_names(_table(study["agent"], keys))
        if isinstance(study.get("arms"), Mapping):
            study["arms"] = {name: _arm(arm, keys) for name, arm in study["arms"].items()}
        keys.text = json.dumps(study, default=_plain, allow_nan=False)
    except (Unusable, ValueError) as error:
        raise Error(f"the study can't be used: {error}") from None
    return keys


def _tasks(given: Any, keys: Keys) -> Any:
    if isinstance(given, str | os.PathLike):
        return {"path": given}
    table = dict(given) if isinstance(given, Mapping) else {"rows": given}
    if type(given).__name__ == "DatasetDict":
        raise Error(f'the tasks have several splits; choose one of {", ".join(table)}, as in `data["test"]`')
    if "rows" in table:
        keys.rows = _rows.as_file(table.pop("rows"))
    return table


def _by_name(kind: str, given: Any) -> Any:
    """A list names each function by itself. A text in it is a built-in tool, or a type of scorer."""
    if isinstance(given, Mapping):
        return given
    tables: dict[str, Any] = {}
    for entry in _expanded([given] if callable(given) or isinstance(given, str) else given):
        name = entry if isinstance(entry, str) else name_of(entry)
        if name in tables or name == "<lambda>" or isinstance(entry, Mapping):
            raise Error(f'each of `{kind}` needs a name of its own; give a dict, as in `{kind}={{"name": …}}`')
        tables[name] = entry if not isinstance(entry, str) else {"type": name} if kind == "scorers" else {}
    return tables


def _expanded(entries: Iterable[Any]) -> list[Any]:
    found: list[Any] = []
    for entry in entries:
        methods = methods_of(entry) if isinstance(entry, type) else [entry]
        if not methods:
            raise Error(f"the class {entry.__name__} has no public method to offer as a tool")
        found += methods
    return found


def _is_function(given: Any) -> bool:
    return callable(given) or isinstance(given, Method | RawTool)


def _table(given: Any, keys: Keys) -> Any:
    """A function stands for a table with only the key `python`."""
    table = {"python": given} if _is_function(given) else given
    if not isinstance(table, Mapping) or not _is_function(table.get("python")):
        return table
    target = as_target(table["python"])
    stem = f"{target.owner.__name__}.{target.name}" if isinstance(target, Method) else name_of(target)
    name, count = stem, 1
    while keys.targets.setdefault(name, target) is not target:
        count += 1
        name = f"{stem}#{count}"
    return {**table, "python": name}


def _arm(arm: Any, keys: Keys) -> Any:
    if isinstance(arm, Mapping) and "intervention" in arm:
        arm = {**arm, "intervention": _table(arm["intervention"], keys)}
    return _with_tool_names(arm)


def _with_tool_names(table: Any) -> Any:
    if not isinstance(table, Mapping) or not isinstance(table.get("tools"), list | tuple):
        return table
    return {**table, "tools": [name_of(tool) if _is_function(tool) else tool for tool in _expanded(table["tools"])]}


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ValueError(f"it has {value!r:.100} where a study file could only have text, numbers, lists and tables")
