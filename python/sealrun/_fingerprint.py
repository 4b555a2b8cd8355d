"""One hash for a function: of its source, and of the code and the values that it uses.

It must be the same in every process, so it takes in no address and no order of a set. Of an installed library, it takes
the functions that are named, and not those that they call.
"""

import dis
import enum
import hashlib
import os
import re
import sys
import typing
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Collection, ItemsView, KeysView, Mapping, ValuesView
from importlib.machinery import PathFinder
from pathlib import Path
from types import CellType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from ._contents import contents
from ._source import is_own_class, is_own_file, is_own_module, text_of, with_inner

CONTAINERS = (dict, MappingProxyType, ChainMap, UserDict, list, tuple, deque, UserList, KeysView, ValuesView, ItemsView)
PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray, range)
# What Python, a dataclass or Pydantic notes on a class, and which differs by place, by process or by version.
BOOKKEEPING = re.compile(
    r"__(module|dict|weakref|firstlineno|static_attributes|annotat\w+|dataclass_\w+|pydantic_(?!fields__)\w+|sealrun)__"
)


def fingerprint(value: object, ignore: Collection[str] = ()) -> str:
    """Variables and attributes with the names in `ignore` are left out."""
    hasher = _Hasher(ignore)
    hasher.add(value)
    return hasher.hash.hexdigest()


def variables(value: object, ignore: Collection[str] = ()) -> list[tuple[str, bytes]]:
    """Each variable and attribute that the fingerprint covers, with a hash of all up to its end.

    Where two such lists first differ, they name what has changed.
    """
    hasher = _Hasher(ignore)
    hasher.add(value)
    return [*hasher.trail, ("its value", hasher.hash.digest())]


class _Hasher:
    def __init__(self, ignore: Collection[str]) -> None:
        self.hash = hashlib.sha256()
        self.trail: list[tuple[str, bytes]] = []
        self.ignore = ignore
        # The values that are being taken in, which a circle leads back to.
        self.open: set[int] = set()
        # Code is taken in once, however many functions use it.
        self.code: dict[int, tuple[int, object]] = {}

    def note(self, *words: object) -> None:
        self.hash.update(repr(words).encode())

    def add(self, value: Any) -> None:
        if type(value) in PLAIN:
            return self.note(value)
        if id(value) in self.code:
            return self.note("again", self.code[id(value)][0])
        if id(value) in self.open:
            return self.note("circle")
        if isinstance(value, FunctionType | type):
            self.code[id(value)] = (len(self.code), value)
        self.open.add(id(value))
        self.note("begin", type(value).__name__.removeprefix("Posix"))
        self.add_parts(value)
        self.note("end")
        self.open.remove(id(value))

    def add_named(self, values: Mapping[str, Any]) -> None:
        for name, value in list(values.items()):
            if name not in self.ignore:
                self.note(name)
                self.add(value)
                self.trail.append((name, self.hash.digest()))

    def add_parts(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, FunctionType):
            self.add_function(value)
        elif isinstance(value, type):
            self.add_class(value)
        elif isinstance(value, ModuleType):
            self.note(value.__name__)
        elif isinstance(value, enum.Enum):
            self.add([value.name, value.value])
        elif isinstance(value, CONTAINERS):
            for item in list(value.items() if isinstance(value, Mapping) else value):
                self.add(item)
            if isinstance(value, defaultdict):
                self.add(value.default_factory)
        elif isinstance(value, set | frozenset):
            self.note(*sorted(fingerprint(item, self.ignore) for item in value))
        elif not is_own_class(kind):
            self.add(contents(value))
        if is_own_class(kind) and not isinstance(value, type):
            slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
            self.add(kind)
            self.add_named({name: getattr(value, name, None) for name in slots if not name.startswith("__")})
            self.add_named({} if isinstance(value, enum.Enum) else getattr(value, "__dict__", {}))

    def add_function(self, function: FunctionType) -> None:
        code = function.__code__
        given_last = zip(
            reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
        )
        self.add_named(dict(given_last) | (function.__kwdefaults__ or {}))
        self.add(vars(function).get("__wrapped__"))
        self.add_named(dict(zip(code.co_freevars, map(_held, function.__closure__ or ()), strict=True)))
        self.note(text_of(code))
        if not is_own_file(code.co_filename):
            return self.note(function.__module__, function.__qualname__)
        self.add(_own_types(function))
        steps = [step for inner in with_inner(code) for step in dis.get_instructions(inner)]
        names = sorted({name for inner in with_inner(code) for name in inner.co_names} - set(self.ignore))
        read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = {name: function.__globals__[name] for name in read if name in function.__globals__}
        used.pop("__file__", None)
        used.pop("__name__", None)
        self.add_named(used)
        for value in [*used.values(), *map(_held, function.__closure__ or ())]:
            self.add_attributes(value, names, set())
        module = ""
        for step in steps:
            if step.opname == "IMPORT_NAME":
                module = step.argval
                self.add_imported(module, function)
            elif step.opname == "IMPORT_FROM":
                self.add_imported(f"{module}.{step.argval}".lstrip("."), function)

    def add_attributes(self, module: object, names: list[str], seen: set[int]) -> None:
        """Takes in what a function may reach through a module of the user's, as in `helpers.clean`."""
        if isinstance(module, ModuleType) and is_own_module(module) and id(module) not in seen:
            seen.add(id(module))
            used = {name: vars(module)[name] for name in names if name in vars(module) and not name.startswith("__")}
            self.add_named(used)
            for value in used.values():
                self.add_attributes(value, names, seen)

    def add_imported(self, name: str, function: FunctionType) -> None:
        """Takes in the file of a user's module that a function imports only when it is called."""
        # The import may be relative to the function's package.
        for places in (sys.path, [os.path.dirname(function.__code__.co_filename)]):
            found = None
            for part in name.split("."):
                found = PathFinder.find_spec(part, places)
                places = list(found and found.submodule_search_locations or [])
            if found and found.origin and is_own_file(found.origin):
                return self.note(Path(found.origin).read_bytes())

    def add_class(self, kind: type) -> None:
        self.note(kind.__qualname__)
        if is_own_class(kind):
            self.add(kind.__bases__)
            self.add_named({name: value for name, value in vars(kind).items() if not BOOKKEEPING.fullmatch(name)})


def _held(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _own_types(function: FunctionType) -> list[type]:
    """The user's classes among its type hints, which a tool's arguments are made into."""
    try:
        hints = list(typing.get_type_hints(function).values())
    except Exception:
        # A hint may name anything, and need not be one that can be evaluated.
        return []
    for hint in hints:
        hints += typing.get_args(hint)
    return [hint for hint in hints if isinstance(hint, type) and is_own_class(hint)]
