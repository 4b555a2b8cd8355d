"""One hash for a function: of its source, and of the code and the values that it uses.

It must be the same in every process, so it takes in no address, no path and no order of a set. Of an installed
library's code and objects, it takes only the names, and the values that a function was made with.
"""

import dis
import enum
import functools
import hashlib
import re
import sys
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ._source import is_own_class, is_own_file, is_own_module, text_of, with_inner

PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray, range)
# The objects of these modules say all in their `repr`.
SPELLED = {"datetime", "decimal", "fractions", "uuid"}
# What Python or a dataclass notes on a class, and which differs by place or by version.
BOOKKEEPING = re.compile(r"__(module|dict|weakref|firstlineno|static_attributes|annotat\w+|dataclass_\w+|sealrun)__")


def fingerprint(value: object, ignore: Collection[str] = ()) -> str:
    """Variables and attributes with the names in `ignore` are left out."""
    hasher = _Hasher(ignore)
    hasher.add(value)
    return hasher.hash.hexdigest()


class _Hasher:
    def __init__(self, ignore: Collection[str]) -> None:
        self.hash = hashlib.sha256()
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
        elif isinstance(value, dict | MappingProxyType | list | tuple | deque):
            for item in list(value.items() if isinstance(value, Mapping) else value):
                self.add(item)
        elif isinstance(value, set | frozenset):
            self.note(*sorted(fingerprint(item, self.ignore) for item in value))
        elif is_own_class(kind):
            slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
            self.add(kind)
            self.add_named({name: getattr(value, name, None) for name in slots if not name.startswith("__")})
            self.add_named(getattr(value, "__dict__", {}))
        else:
            self.add(_contents(value))

    def add_function(self, function: FunctionType) -> None:
        code = function.__code__
        self.add([function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")])
        self.add_named(dict(zip(code.co_freevars, map(_held, function.__closure__ or ()), strict=True)))
        self.note(text_of(code))
        if not is_own_file(code.co_filename):
            return self.note(function.__module__, function.__qualname__)
        steps = [step for inner in with_inner(code) for step in dis.get_instructions(inner)]
        names = sorted({name for inner in with_inner(code) for name in inner.co_names} - set(self.ignore))
        read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = {name: function.__globals__[name] for name in read if name in function.__globals__}
        used.pop("__file__", None)
        used.pop("__name__", None)
        self.add_named(used)
        for value in [*used.values(), *map(_held, function.__closure__ or ())]:
            self.add_attributes(value, names, set())
        for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
            self.add_imported(name)

    def add_attributes(self, module: object, names: list[str], seen: set[int]) -> None:
        """Takes in what a function may reach through a module of the user's, as in `helpers.clean`."""
        if isinstance(module, ModuleType) and is_own_module(module) and id(module) not in seen:
            seen.add(id(module))
            used = {name: vars(module)[name] for name in names if name in vars(module) and not name.startswith("__")}
            self.add_named(used)
            for value in used.values():
                self.add_attributes(value, names, seen)

    def add_imported(self, name: str) -> None:
        """Takes in the file of a user's module that a function imports only when it is called."""
        from importlib.machinery import PathFinder

        parts = name.split(".")
        found = PathFinder.find_spec(parts[0], sys.path) if name else None
        for part in parts[1:]:
            found = found and PathFinder.find_spec(part, found.submodule_search_locations or [])
        if found and found.origin and is_own_file(found.origin):
            with open(found.origin, "rb") as file:
                self.note(file.read())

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


def _contents(value: Any) -> Any:
    """What a library's object holds, if it is a known kind of data or wraps a function."""
    package = type(value).__module__.partition(".")[0]
    match value:
        case MethodType():
            return [value.__self__, value.__func__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget, value.fset]
        case functools.cached_property():
            return value.func
        case staticmethod() | classmethod():
            return value.__func__
        case re.Pattern():
            return [value.pattern, value.flags]
        case SimpleNamespace():
            return vars(value)
        case PurePath():
            # An absolute path differs from one machine to the next.
            return value.name if value.is_absolute() else str(value)
        case _ if package in SPELLED:
            return repr(value)
        case _ if package in ("numpy", "pandas", "polars", "pyarrow", "datasets"):
            convert = next(filter(None, (getattr(value, name, None) for name in CONVERSIONS)), None)
            return convert() if convert else getattr(value, "__name__", None)
        case _ if package == "inspect_ai" and isinstance(value, Sequence):
            return list(value)
        case _ if package == "inspect_ai" and hasattr(value, "model_dump"):
            # It draws an id for each message.
            return {name: inner for name, inner in vars(value).items() if name != "id"}
        case _ if package == "inspect_ai":
            return [getattr(value, name, None) for name in ("name", "tool", "description", "parameters")]
        case _ if package in ("functools", "builtins") and callable(value):
            # A built-in method such as `RECORDS.get` holds its object.
            return [getattr(value, name, None) for name in ("__name__", "__wrapped__", "__self__")]
    return None


# How arrays and tables give their values.
CONVERSIONS = ("to_pydict", "to_pylist", "to_dicts", "to_dict", "to_list", "tolist")
