"""How much memory a worker may count on."""

import socket
import zlib
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from depthscene.contracts import World
from depthscene.machine import CONTROL_GROUPS

LIMITS = ("memory.max", "memory/memory.limit_in_bytes")
"""In versions 2 and 1 of control groups."""


def own_bytes(world: World) -> float:
    """This worker's share of its device's memory. Every rank must call this.

    What is free just now plays no part, or a result would depend on what else is running.
    """
    if world.device.type == "cuda":
        return float(torch.cuda.get_device_properties(world.device).total_memory)
    hosts = torch.zeros(world.size, dtype=torch.int64)
    hosts[world.rank] = own = zlib.crc32(socket.gethostname().encode())
    neighbours = int((world.sum(hosts) == own).sum())
    return host_bytes() * world.host_share / neighbours


def host_bytes(control_groups: Path = CONTROL_GROUPS) -> float:
    """Inside a container, the machine's memory says nothing of the container's limit."""
    limits = [psutil.virtual_memory().total]
    for file in LIMITS:
        with suppress(OSError, ValueError):  # no such group, or a limit of "max"
            limits.append(int((control_groups / file).read_text()))
    return float(min(limits))
