"""The package's exceptions and its warning."""

from pathlib import Path
from typing import Any


class Error(Exception):
    """A step can't be carried out. The message has the cause and the way out."""


class EvidenceError(Error):
    """A run's evidence is wrong, so nothing is read from it."""


class Paused(Error):
    """A run has stopped before every cell was scored. If one of your functions raised, that is the `__cause__`."""

    def __init__(self, message: str, path: Path, summary: dict[str, Any]) -> None:
        super().__init__(message)
        self.path = path
        """The run's folder, for `sealrun.open` or for a resume."""
        self.summary = summary
        """What `audit run --json` prints."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.path, self.summary)


class ToolError(Exception):
    """Raise this in a tool to tell the model that its call was wrong. Any other exception fails the episode."""


class UnprovedWarning(UserWarning):
    """Nothing in a run is wrong, but it is incomplete, or you don't trust its signer."""


class Unusable(Exception):
    """A function can't serve in its role. The message says why, and no traceback would add to it."""


class Broken(Exception):
    """An agent has failed through no doing of its model's, so the failure is not final. Its `__cause__` says how."""
