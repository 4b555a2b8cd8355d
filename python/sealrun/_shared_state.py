"""Noticing a tool that changes a variable which all episodes share, so that one would see what another did."""

import time
from collections.abc import Collection

from ._errors import Unusable
from ._fingerprint import variables

# A tool's first calls are always followed by a look at its variables.
FIRST_CALLS = 4
# After those, looks take at most this share of the time, since a large variable takes long to hash.
SHARE_OF_TIME = 0.02


class Watch:
    def __init__(self, tool: object, ignore: Collection[str]) -> None:
        self._tool = tool
        self._ignore = ignore
        self._at_first = variables(tool, ignore)
        self._calls = 0
        self._due = 0.0
        self._changed: str | None = None

    def after_call(self) -> None:
        """Raises if a variable has changed, so that the call's result reaches no model."""
        self._calls += 1
        if self._changed is None and (self._calls <= FIRST_CALLS or time.monotonic() >= self._due):
            began = time.thread_time()
            now = variables(self._tool, self._ignore)
            self._due = time.monotonic() + (time.thread_time() - began) / SHARE_OF_TIME
            changed = (was[0] for was, has in zip(self._at_first, now, strict=False) if was != has)
            self._changed = self._changed or next(changed, None)
        if self._changed is not None:
            raise Unusable(
                f"`{self._changed}` has changed during the run, and all episodes share it. Keep an episode's state in "
                f"a class's instance. If it is only a cache or a log, give the tool `ignore=[{self._changed!r}]`"
            )
