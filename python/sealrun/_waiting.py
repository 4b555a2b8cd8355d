"""Waiting for a run: its progress, a pause at an interrupt, and what its end comes to."""

import json
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import _native

# How often progress is shown, and an interrupt is noticed.
GLANCE_SECONDS = 0.2
PAUSING = "Pausing once the calls in flight are journaled. Interrupt again to stop at once."
BAR_WIDTH = 24


class Waiter:
    def __init__(self, execution: "_native.Execution", progress: bool | None) -> None:
        self.execution = execution
        self.shows = (sys.stderr.isatty() or "ipykernel" in sys.modules) if progress is None else progress
        self.shown = ""
        self.interrupt: BaseException | None = None
        self.ended: tuple[str, str] | None = None

    def wait(self) -> dict[str, Any]:
        """The run's summary. After an interrupt, that is raised once the run has paused."""
        while not self.ended:
            try:
                self.glance()
            except KeyboardInterrupt as interrupt:
                self.stop(interrupt)
        return self.summary()

    async def wait_async(self) -> dict[str, Any]:
        import asyncio

        glance = None
        while not self.ended:
            # A glance that is cancelled would lose the summary.
            glance = glance if glance and not glance.done() else asyncio.ensure_future(asyncio.to_thread(self.glance))
            try:
                await asyncio.shield(glance)
            except asyncio.CancelledError as interrupt:
                self.stop(interrupt)
        return self.summary()

    def glance(self) -> None:
        self.ended = self.execution.wait(GLANCE_SECONDS)
        if self.shows:
            self.show(json.loads(self.execution.progress()))

    def stop(self, interrupt: BaseException) -> None:
        if self.interrupt:
            self.execution.abort()
            self.end_line()
            raise interrupt
        self.interrupt = interrupt
        self.execution.pause()
        self.end_line()
        print(PAUSING, file=sys.stderr)

    def summary(self) -> dict[str, Any]:
        assert self.ended
        self.end_line()
        if self.interrupt:
            self.interrupt.add_note(f"{self.ended[1]}\nTo go on: study.run({str(self.execution.out)!r}, resume=True)")
            raise self.interrupt
        return dict(json.loads(self.ended[0]))

    def show(self, progress: dict[str, Any]) -> None:
        done, cells = progress["scored"] + progress["failed"], progress["cells"]
        tokens = progress["usage"]["input_tokens"] + progress["usage"]["output_tokens"]
        bar = ("█" * (BAR_WIDTH * done // max(cells, 1))).ljust(BAR_WIDTH, "░")
        line = f"{bar} {done}/{cells} cells, {tokens:,} tokens, {progress['failed_attempts']} failed attempts"
        if cells and line != self.shown:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            self.shown = line

    def end_line(self) -> None:
        if self.shown:
            print(file=sys.stderr)
            self.shown = ""
