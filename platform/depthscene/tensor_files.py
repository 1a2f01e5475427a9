"""Folders of safetensors with a JSON header that vouches for them. No pickle is ever read."""

import hashlib
import re
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from depthscene.errors import UserError
from depthscene.storage import Location

IN_PLACE = re.compile(r"[a-z]\w*_")


class UnfilledParameters(TorchFunctionMode):
    """Builds networks whose every parameter is about to be loaded, without initialising any."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        target = args[0] if args else (kwargs or {}).get("tensor")
        if isinstance(target, nn.Parameter) and IN_PLACE.fullmatch(
            getattr(function, "__name__", "")
        ):
            return target
        return function(*args, **kwargs or {})


def write_tensors(file: Location, tensors: dict[str, Tensor]) -> str:
    """Returns the file's SHA-256."""
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
    file.write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def state_digest(state: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(state.items()):
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def read_checked(file: Location, sha256: Any, what: str) -> bytes:
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        raise UserError(f"The {what} is damaged: {file} is missing.") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UserError(f"The {what} is damaged: {file} is not the file that was saved.")
    return content


def read_tensors(file: Location, sha256: Any, what: str) -> dict[str, Tensor]:
    return load(read_checked(file, sha256, what))
