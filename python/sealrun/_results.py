"""A result that a program can index and a person can read."""

import html
from collections.abc import Callable, Iterator, Mapping
from typing import Any


class Result(Mapping[str, Any]):
    """The object that the same `audit` command prints with `--json`. `print` and a notebook show it as a report."""

    def __init__(self, data: dict[str, Any], text: Callable[[], str], page: Callable[[], str] | None = None) -> None:
        self._data = data
        self._text = text
        self._page = page

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __bool__(self) -> bool:
        """False for a replay that diverged, so that `assert run.replay()` means what it says."""
        return bool(self._data.get("ok", True))

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        if not self._page:
            return as_html(self._text())
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        return f'<iframe sandbox title="Analysis" style="{style}" srcdoc="{html.escape(self._page())}"></iframe>'


def as_html(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"
