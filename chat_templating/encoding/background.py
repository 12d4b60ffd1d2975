"""A slow piece of set-up that pays off only after some use, and so is done in the background once there is some."""

import os
import sys
import threading
from collections.abc import Callable

_USES_BEFORE_STARTING = 4
_USES_BEFORE_WAITING = 16

# Held while building. A fork waits for it, since the child would inherit a build that no thread goes on with.
_building = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


class BackgroundBuild:
    """Each method takes the function that builds. Keeping it would make a cycle, and delay freeing its owner."""

    def __init__(self) -> None:
        self.is_done = False
        self._uses = 0
        self._thread: threading.Thread | None = None

    def count(self, uses: int, build: Callable[[], None]) -> None:
        """A script that gets far before the build is done is in a loop, and is served best by waiting for it."""
        self._uses += uses
        if self._uses >= _USES_BEFORE_WAITING and not _may_be_serving():
            self.finish(build)
        elif self._uses >= _USES_BEFORE_STARTING and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self.finish, args=(build,), name="chat-templating-encoder")
            self._thread.start()

    def finish(self, build: Callable[[], None]) -> None:
        if not self.is_done:
            with _building:
                if not self.is_done:
                    try:
                        build()
                    finally:
                        self.is_done = True


def _may_be_serving() -> bool:
    """Servers answer requests in an event loop or in threads."""
    if threading.current_thread() is not threading.main_thread():
        return True
    if "asyncio" not in sys.modules:
        return False
    try:
        sys.modules["asyncio"].get_running_loop()
    except RuntimeError:
        return False
    return True
