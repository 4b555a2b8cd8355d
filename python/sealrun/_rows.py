"""Tasks that are given as objects, as the bytes of a file. The executor reads that as it reads any file of tasks."""

import io
import json
import math
from collections.abc import Mapping
from typing import Any

from ._errors import Error


def as_file(rows: Any) -> bytes:
    """A table becomes Parquet, which keeps its types, and any other rows become JSONL."""
    package = type(rows).__module__.partition(".")[0]
    if package == "datasets" and hasattr(rows, "to_parquet"):
        if rows.format["type"] == "custom":
            # `with_transform` changes only what is read row by row.
            return as_file(list(rows))
        return _parquet(rows.with_format("arrow")[:])
    if package == "pandas":
        return _of_frame(rows)
    if hasattr(rows, "__arrow_c_stream__"):
        import pyarrow

        return _parquet(pyarrow.table(rows))
    lines = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Error(f'task {number} is a {type(row).__name__}; give each as a dict, such as {{"input": "2 + 2?"}}')
        try:
            lines.append(json.dumps(_plain(row), allow_nan=False) + "\n")
        except (TypeError, ValueError) as error:
            raise Error(f"task {number} can't be written as JSON: {error}") from None
    return "".join(lines).encode()


def _of_frame(frame: Any) -> bytes:
    import pyarrow

    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    try:
        return _parquet(pyarrow.Table.from_pandas(frame, preserve_index=False))
    except (pyarrow.ArrowException, ValueError) as error:
        hint = 'give each column one type, or pass `frame.to_dict("records")`'
        raise Error(f"the data frame can't be read: {error}; {hint}") from None


def _parquet(table: Any) -> bytes:
    import pyarrow.parquet

    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


def _plain(value: Any) -> Any:
    """NaN is how a data frame's records say that a value is missing."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if getattr(value, "dtype", None) in ("float32", "float16") and not getattr(value, "shape", ()):
        # As a double, 0.1 would get further digits.
        return _plain(float(str(value)))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    return value.isoformat() if hasattr(value, "isoformat") else value
