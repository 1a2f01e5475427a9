"""Matrix products of bytes. They are exact, so a device or a batch size never changes a result."""

import torch
from torch import Tensor

LARGEST_BYTE = 127
"""Seven bits read the same as uint8 and as int8."""


def byte_product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` of two int8 matrices, as int32. Exact while the sums stay below 2**24."""
    if _has_byte_instructions(left.device):
        return torch._int_mm(left, right.T)
    with torch.autocast(left.device.type, enabled=False):
        return (left.float() @ right.float().T).int()


def _has_byte_instructions(device: torch.device) -> bool:
    # With VNNI the product is several times quicker than float32; without, torch runs a plain loop.
    return (
        not torch.compiler.is_exporting()
        and device.type == "cpu"
        and torch.cpu._is_vnni_supported()
    )
