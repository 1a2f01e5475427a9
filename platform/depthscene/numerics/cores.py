"""Independent batches of small tensor operations, spread over a CPU's cores."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_cores(
    work: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> list[Result]:
    """`map`, with each of torch's threads taking whole items. Only a few are drawn ahead.

    Left alone, torch splits every operation and makes the cores meet after it. That gains little
    on short operations, and costs milliseconds a meeting when another program holds a core.
    """
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads == 1:
        return list(map(work, items))
    results: list[Result] = []
    running: deque[Future[Result]] = deque()
    torch.set_num_threads(1)  # New threads take this setting too.
    try:
        with ThreadPoolExecutor(threads) as pool:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * threads:
                    results.append(running.popleft().result())
            return results + [future.result() for future in running]
    finally:
        torch.set_num_threads(threads)
