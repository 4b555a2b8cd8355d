"""The text of a function's code, and whether that code is the user's own or an installed library's."""

import functools
import inspect
import linecache
import site
import sys
import sysconfig
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType


@functools.cache
def is_own_file(name: str) -> bool:
    """A notebook's cell and a line at the prompt count as the user's files."""
    if name.startswith("<frozen"):
        return False
    folders = [sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parent)]
    path = Path(name).resolve()
    return "site-packages" not in path.parts and not any(path.is_relative_to(Path(it).resolve()) for it in folders)


def is_own_module(module: ModuleType | None) -> bool:
    """A module that was never imported is one that the user has made, as `runpy` does."""
    if module is None:
        return True
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return module.__name__ == "__main__" or (isinstance(file, str) and is_own_file(file))


def is_own_class(kind: type) -> bool:
    return is_own_module(sys.modules.get(kind.__module__))


def with_inner(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of each function, class and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


def text_of(code: CodeType) -> str:
    """Its source, or its bytecode where no source gives just this code.

    There is no source at the prompt, and a file may have been edited since it was imported. A lambda's lines may hold
    other lambdas too.
    """
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    if code.co_name == "<lambda>" or code not in _compiled("".join(lines)):
        return _bytecode(code)
    # The decorators' keywords are in the plan, or have no effect on a call.
    block = textwrap.dedent("".join(inspect.getblock(lines[code.co_firstlineno - 1 :]))).splitlines()
    start = next(n for n, line in enumerate(block) if line.lstrip().startswith(("def ", "async def ")))
    return "\n".join(block[start:])


@functools.lru_cache(maxsize=64)
def _compiled(source: str) -> frozenset[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return frozenset(with_inner(compile(source, "", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return frozenset()


def _bytecode(code: CodeType) -> str:
    def spelled(constant: object) -> str:
        if isinstance(constant, CodeType):
            return _bytecode(constant)
        return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)

    constants = [spelled(constant) for constant in code.co_consts]
    return repr((code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable))
