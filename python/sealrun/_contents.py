"""What an installed library's object holds that a function's hash must cover."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from types import MethodType, SimpleNamespace
from typing import Any

# The objects of these modules say all in their `repr`.
SPELLED = {"datetime", "decimal", "fractions", "uuid"}
TABLES = {"numpy", "pandas", "polars", "pyarrow", "datasets"}
# How their arrays and tables give their values.
CONVERSIONS = ("collect", "to_pydict", "to_pylist", "to_dicts", "to_dict", "to_list", "tolist")
# What such an object wraps, if it has no values of its own.
WRAPPED = ("__name__", "pyfunc", "obj", "keys")
# A key may be replaced in the middle of a run.
CREDENTIAL = re.compile(r"(^|_)(key|token|secret|password)$")


def contents(value: Any) -> Any:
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
            # The working folder differs from one machine to the next.
            return str(value.relative_to(Path.cwd()) if value.is_relative_to(Path.cwd()) else value)
        case _ if package in SPELLED:
            return repr(value)
        case _ if package in TABLES:
            return _of_table(value, package)
        case _ if package == "pydantic" and hasattr(value, "default_factory"):
            return [value.default, value.default_factory, value.alias, [_slots(it) for it in value.metadata]]
        case _ if package == "argparse":
            return vars(value)
        case _ if package == "jinja2" and hasattr(value, "root_render_func"):
            return value.root_render_func
        case _ if package == "inspect_ai":
            return _of_inspect(value)
        case _ if package in ("functools", "builtins") and callable(value):
            # A built-in method such as `RECORDS.get` holds its object.
            return [getattr(value, name, None) for name in ("__name__", "__wrapped__", "__self__")]
    return _settings(value)


def _slots(value: Any) -> list[Any]:
    return [getattr(value, name, None) for name in getattr(value, "__slots__", ())]


def _of_table(value: Any, package: str) -> Any:
    if package == "pandas" and hasattr(value, "to_numpy") and hasattr(value, "index"):
        # `to_dict` would keep only one row of each label.
        return [value.to_numpy(dtype=object).tolist(), *(axis.tolist() for axis in value.axes)]
    convert = next(filter(None, (getattr(type(value), name, None) for name in CONVERSIONS)), None)
    return convert(value) if convert else [vars(value).get(name) for name in WRAPPED if hasattr(value, "__dict__")]


def _of_inspect(value: Any) -> Any:
    if isinstance(value, Sequence):
        return list(value)
    if hasattr(value, "model_dump") or dataclasses.is_dataclass(value):
        # It draws an id for each message.
        return {name: inner for name, inner in vars(value).items() if name != "id"}
    return [getattr(value, name, None) for name in ("name", "tool", "description", "parameters", "config")]


def _settings(value: Any) -> dict[str, Any]:
    """Its public attributes that are a text, a number or a bool, such as a template's text or a tokenizer's name."""
    attributes = getattr(value, "__dict__", {})
    return {
        name: inner
        for name, inner in sorted(attributes.items() if isinstance(attributes, dict) else ())
        if isinstance(inner, str | int | float) and not name.startswith("_") and not CREDENTIAL.search(name)
    }
