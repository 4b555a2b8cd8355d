"""A tool's schema, from its type hints and its docstring, and the check of a call's arguments against that."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
import msgspec

from ._errors import ToolError, Unusable
from ._types import Task

TASK_HINTS = (Task, Task | None)


class Arguments:
    """The parameters of one tool. `is_method` says that the first is its instance."""

    def __init__(self, function: Callable[..., Any], is_method: bool = False) -> None:
        text = inspect.getdoc(described(function)) or ""
        docstring = docstring_parser.parse(text)
        # The parser drops what follows the sections of Google's style.
        after = text.partition("\nArgs:\n")[2].splitlines()
        remarks = [line for line in after if line[:1].strip() and not line.endswith(":")]
        self.description = "\n".join([(docstring.description or "").strip(), *remarks]).strip()
        self.of_task: list[str] = []
        """The parameters that get the `Task`."""
        explained = {parameter.arg_name: parameter.description for parameter in docstring.params}
        hints = hints_of(function)
        fields: list[Any] = []
        for name, parameter in list(inspect.signature(function).parameters.items())[is_method:]:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise Unusable(f"its parameter `{name}` can't be given by name, as a model gives each")
            if name in getattr(function, "keywords", ()):
                # A `partial` has fixed it, so it is not the model's to choose.
                continue
            if name not in hints:
                raise Unusable(f"its parameter `{name}` has no type hint, which the model needs")
            if hints[name] in TASK_HINTS:
                self.of_task.append(name)
                continue
            if type(parameter.default).__name__ == "FieldInfo":
                raise Unusable(f'`{name}` has a `Field` as its default; give a plain one, and `Annotated[…, "text"]`')
            default = msgspec.NODEFAULT if parameter.default is parameter.empty else msgspec.UNSET
            fields.append((name, with_description(hints[name], explained.get(name)), default))
        self.struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def schema(self) -> dict[str, Any]:
        try:
            whole = msgspec.json.schema(self.struct, schema_hook=_schema_of_model)
        except TypeError as error:
            raise Unusable(f"a parameter's type has no JSON Schema: {error}") from None
        definitions = whole["$defs"]
        schema: dict[str, Any] = _inlined(definitions["Arguments"], definitions, ())
        del schema["title"]
        return schema

    def read(self, text: str, task: Task) -> dict[str, Any]:
        """The keywords for a call. What is wrong with them is the model's mistake, and it is told."""
        try:
            given = msgspec.json.decode(text, type=self.struct, dec_hook=_read_model)
        except msgspec.DecodeError as error:
            raise ToolError(f"The arguments are wrong: {error}") from None
        keywords = {name: value for name, value in msgspec.structs.asdict(given).items() if value is not msgspec.UNSET}
        return keywords | dict.fromkeys(self.of_task, task)


def task_parameters(owner: type) -> list[str]:
    """The parameters of a class that get the `Task`: by their hints, or one without a hint that is called `task`."""
    hints = hints_of(inspect.getattr_static(owner, "__init__"))
    found = []
    for name, parameter in inspect.signature(owner).parameters.items():
        if hints.get(name, Task if name == "task" else None) in TASK_HINTS:
            found.append(name)
        elif parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            raise Unusable(f"its class needs a `{name}`, and can only be given a `sealrun.Task`; give that a default")
    return found


def described(function: Any) -> Any:
    """The function behind a `partial` or a callable object, which has the hints and the docstring."""
    function = getattr(function, "func", function)
    is_object = not inspect.isroutine(function) and not hasattr(function, "__wrapped__")
    return function.__call__ if is_object else function


def hints_of(function: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(inspect.unwrap(described(function)), include_extras=True)
    except NameError as error:
        raise Unusable(f"its type hints can't be read: {error}; define that name at the top of its file") from None


def with_description(hint: Any, description: str | None) -> Any:
    """A text in `Annotated` is the description, and otherwise the docstring's is."""
    notes = getattr(hint, "__metadata__", ())
    description = next((note for note in notes if isinstance(note, str)), description)
    return Annotated[hint, msgspec.Meta(description=description)] if description else hint


def _inlined(schema: Any, definitions: dict[str, Any], within: tuple[str, ...]) -> Any:
    """The schema without references, which many servers can't follow."""
    if isinstance(schema, list):
        return [_inlined(item, definitions, within) for item in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = definitions | schema.get("$defs", {})
    own = {key: _inlined(value, definitions, within) for key, value in schema.items() if key not in ("$ref", "$defs")}
    if "$ref" not in schema:
        return own
    name = schema["$ref"].rpartition("/")[2]
    if name in within:
        raise Unusable(f"the type `{name}` contains itself, which a tool's schema can't say")
    return _inlined(definitions[name], definitions, (*within, name)) | own


def _schema_of_model(kind: Any) -> dict[str, Any]:
    if not hasattr(kind, "model_json_schema"):
        raise NotImplementedError
    return dict(kind.model_json_schema())


def _read_model(kind: Any, value: Any) -> Any:
    """Reads a model of Pydantic's."""
    return kind.model_validate(value)
