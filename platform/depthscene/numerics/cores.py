"""Independent batches of small tensor operations, spread over a CPU's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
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
    with operations_unsplit(), ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]


@contextmanager
def operations_unsplit() -> Iterator[None]:
    """For threads that each take whole items, and are started in this block."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
