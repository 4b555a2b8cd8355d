"""What can stand behind a name in a study: a function, a method of a class, or a tool with a schema of its own."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ._errors import Unusable
from ._marks import Mark, mark_of

# It is called at the end of the episode, and is no tool.
CLOSE = "close"


@dataclass(frozen=True)
class Method:
    """A tool that is called on the episode's own instance of a class."""

    owner: type
    name: str

    @property
    def function(self) -> Any:
        return getattr(self.owner, self.name)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.owner) or "" if self.name == "__call__" else ""

    @property
    def __sealrun__(self) -> Mark:
        """The class's keywords, with the method's own over them."""
        shared, own = mark_of(self.owner), mark_of(inspect.getattr_static(self.owner, self.name), self.function)
        if shared.keys.get("stateless"):
            raise Unusable("a class has state, so only a method of it that changes nothing can be `stateless`")
        name = own.name or (shared.name if self.name == "__call__" else None)
        return replace(shared, name=name, ignore=[*shared.ignore, *own.ignore], keys={**shared.keys, **own.keys})

    @property
    def takes_instance(self) -> bool:
        return not isinstance(inspect.getattr_static(self.owner, self.name), staticmethod | classmethod)


class Adapter:
    """Stands for a part of another library's."""

    code: object
    """What its hash is taken of."""

    def close(self) -> None:
        """Ends whatever it has begun for a run."""


@dataclass(eq=False)
class RawTool(Adapter):
    """A tool that checks its arguments itself."""

    code: object
    name: str
    keys: Mapping[str, Any]
    call: Callable[[str, str, dict[Any, Any]], Any]
    """Takes the arguments as JSON, the task's id, and what the episode has made."""


def hashed_part(target: Any) -> object:
    return target.owner if isinstance(target, Method) else target.code if isinstance(target, Adapter) else target


def _is_method(owner: type, name: str) -> bool:
    """Also if it is static, or has a decorator such as `functools.cache`."""
    found = inspect.getattr_static(owner, name)
    return inspect.isfunction(found) or hasattr(found, "__wrapped__")


def methods_of(owner: type) -> list[Method]:
    """The tools of a class: `__call__` if it has that, and otherwise each public method."""
    names = dict.fromkeys(name for base in reversed(owner.__mro__[:-1]) for name in vars(base))
    methods = [name for name in names if _is_method(owner, name)]
    if "__call__" in methods:
        methods = [name for name in methods if name == "__call__" or mark_of(getattr(owner, name)).role]
    return [Method(owner, name) for name in methods if name == "__call__" or (name[0] != "_" and name != CLOSE)]


def name_of(target: Any) -> str:
    """Its name in the study, unless a dict gives another."""
    if isinstance(target, Method):
        of_class = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", target.owner.__name__).lower()
        return mark_of(target).name or (of_class if target.name == "__call__" else target.name)
    if isinstance(target, RawTool):
        return target.name
    inner = target.func if isinstance(target, functools.partial) else target
    return mark_of(target).name or getattr(inner, "__name__", type(inner).__name__)


def load(name: str, folder: Path) -> Any:
    """What `tools.py:lookup` or `tools.py:Desk.borrow` names."""
    file, colon, path = name.rpartition(":")
    source = (folder / file).resolve()
    if not colon or source.suffix != ".py":
        raise Unusable("it must be a file and a function, with a colon between them")
    if not source.is_file():
        raise Unusable(f"there is no file {file}")
    if str(source.parent) not in sys.path:
        sys.path.insert(0, str(source.parent))
    importlib.invalidate_caches()
    module = importlib.import_module(source.stem)
    if Path(getattr(module, "__file__", None) or "").resolve() != source:
        raise Unusable(f"Python has another module named `{source.stem}`, so the file needs another name")
    owner: Any = None
    found: Any = module
    for step in path.split("."):
        if not hasattr(found, step):
            raise Unusable(f"{file} has no `{path}`")
        owner, found = found, getattr(found, step)
    if isinstance(owner, type) and _is_method(owner, step):
        return Method(owner, step)
    return as_target(found)


def as_target(found: Any) -> Any:
    """A class stands for its `__call__`."""
    if not isinstance(found, type):
        return found
    if not any(method.name == "__call__" for method in methods_of(found)):
        raise Unusable(f"the class has no `__call__`, so name one of its methods, as in `{found.__name__}.method`")
    return Method(found, "__call__")
