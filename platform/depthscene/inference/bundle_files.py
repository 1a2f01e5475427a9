"""Reads a bundle's header and weights, and builds its networks from them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError

from depthscene import plugins
from depthscene.contracts import Batch, Encoder, Method
from depthscene.errors import UserError
from depthscene.inference.camera import Camera
from depthscene.inference.network import Network
from depthscene.inference.novelty import Novelty, Threshold
from depthscene.methods import method_class, upgraded
from depthscene.runs.folder import BUNDLE_HEADER, BUNDLE_WEIGHTS
from depthscene.storage import Location, read_versioned
from depthscene.tensor_files import UnfilledParameters, read_tensors

FORMAT_VERSION = 2
HEADER, WEIGHTS, ESTIMATOR = BUNDLE_HEADER, BUNDLE_WEIGHTS, "estimator"
OF_ENCODER, CENTRES = "encoder.", "novelty.centres_CE"


class Header(BaseModel):
    classes: tuple[str, ...] = Field(min_length=1)
    temperature: float = Field(gt=0, allow_inf_nan=False)
    depth_range: tuple[float, float] | None = None
    camera: Camera | None = None
    validated: bool = True
    unknown: Threshold | None = None
    method: dict[str, Any]
    sha256: dict[str, str]

    @property
    def estimator_files(self) -> dict[str, str]:
        return {name: digest for name, digest in sorted(self.sha256.items()) if name != WEIGHTS}


def read_header(folder: Location) -> Header:
    with _as_damage(folder):
        stored = read_versioned(folder / HEADER, "bundle", FORMAT_VERSION)
        if stored["format_version"] == 1:
            stored["method"] = upgraded(stored["method"])
        return Header(**stored)


def read_bundle(folder: Location) -> tuple[Header, Method, Batch]:
    header = read_header(folder)
    with _as_damage(folder):
        plugins.check_trusted(map(header.method.get, plugins.SETTINGS), folder)
        method = method_class(header.method["name"])(**header.method)
        return header, method, read_tensors(folder / WEIGHTS, header.sha256[WEIGHTS], "bundle")


def encoder_state(weights: Batch) -> Batch:
    return {k.removeprefix(OF_ENCODER): v for k, v in weights.items() if k.startswith(OF_ENCODER)}


def load_network(
    folder: Location, header: Header, method: Method, weights: Batch, *, encodes: bool = True
) -> Network:
    """Unless it `encodes`, a frozen backbone is not built, nor its library imported."""
    # A plug-in may derive something that it does not save from its initial weights.
    is_ours = type(method).__module__.startswith("depthscene.") and not any(
        plugins.is_reference(name) or name in plugins.loaded
        for name in map(header.method.get, plugins.SETTINGS)
    )
    with _as_damage(folder):
        with torch.random.fork_rng(devices=[]), UnfilledParameters() if is_ours else nullcontext():
            encoder = method.encoder(pretrained=False) if encodes else Encoder()
            model = method.model(len(header.classes))
        novelty = Novelty(header.unknown, weights.get(CENTRES)) if header.unknown else None
        network = Network(encoder, model, header.temperature, novelty)
        wanted = {k: v for k, v in weights.items() if encodes or not k.startswith(OF_ENCODER)}
        network.requires_grad_(False).load_state_dict(wanted)
    return network.eval()


@contextmanager
def _as_damage(folder: Location) -> Iterator[None]:
    """Whatever in the block fails to fit the header is reported as damage."""
    try:
        yield
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if isinstance(error, ValidationError):
            fault = error.errors()[0]
            cause = f"{HEADER}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}"
        raise UserError(f"The bundle at {folder} is damaged ({cause}). Copy it again.") from None
