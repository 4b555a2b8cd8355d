"""The event loop that async functions run on, when the caller has given none."""

import asyncio
import os
import threading

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def shared_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, since a client or a lock that a function keeps is tied to its first loop."""
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="sealrun-loop", daemon=True).start()
        return _loops[os.getpid()]
