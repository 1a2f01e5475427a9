"""Ray waits for ever for nodes that never come. Here, every such wait ends."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from depthscene.errors import ClusterError
from depthscene.runtime.resources import Allocation

SECONDS_FOR_ROOM = 1800


class Deadline:
    def __init__(self, wanted: Allocation) -> None:
        self.wanted = wanted
        self.renew()

    def renew(self) -> None:
        self.end = time.monotonic() + SECONDS_FOR_ROOM

    @property
    def passed(self) -> bool:
        return time.monotonic() > self.end

    def error(self) -> ClusterError:
        return ClusterError(
            f"The cluster has found no room for {self.wanted}. `ray status` shows what holds its "
            "resources, and which nodes failed to start."
        )

    @contextmanager
    def enforced_by(self, stop: Callable[[], None]) -> Iterator[None]:
        """For a call that has no timeout. Another thread calls `stop`, which must end the block."""
        left, stopped = threading.Event(), threading.Event()

        def watch() -> None:
            while not left.wait(0.5):
                if stopped.is_set() or self.passed:
                    stopped.set()
                    stop()  # again and again, since at first the work may not have begun

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            left.set()
            watcher.join()
            if stopped.is_set():
                raise self.error() from None
