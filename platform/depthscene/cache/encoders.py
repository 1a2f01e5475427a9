"""Which folder of the cache belongs to an encoder, and how that encoder is run."""

import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch

from depthscene.cache.block_format import Arrays
from depthscene.cache.blocks import NETWORK_BATCH, Blocks, FrameEncoder
from depthscene.cache.folder import cache_root
from depthscene.contracts import Batch, Encoder, Method
from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.estimator.files import locate
from depthscene.frames import Frame
from depthscene.memo import remember
from depthscene.model_folders import digest
from depthscene.numerics.devices import local_device
from depthscene.numerics.full_precision import full_precision
from depthscene.numerics.precision import fast_precision, has_bf16
from depthscene.storage import Location
from depthscene.tensor_files import state_digest

FORMAT_VERSION = 3

_folders: dict[Hashable, tuple[str, bool]] = {}


def folder_name(method: Method, state: Batch, device: str, bf16: bool, *more: str) -> str:
    """`state` is the encoder's."""
    key = [FORMAT_VERSION, method.encoding(), state_digest(state), device, bf16, *more]
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]


def pretrained_weights(method: Method, estimator: str | None) -> dict[str, str]:
    """A hash of each set of weights that a run starts from, by its file or name."""
    weights = method.fetch()
    return weights | ({estimator: digest(locate(estimator))} if estimator else {})


def training_blocks(
    dataset: Dataset,
    method: Method,
    device: str = "cpu",
    estimator: str | None = None,
    root: Location | None = None,
) -> Blocks:
    """This process chooses the arithmetic, and whoever writes a block keeps to it."""
    # A driver with no GPU cannot ask one, and GPUs that lack bf16 can emulate it.
    fast = (device == "cuda" and not torch.cuda.is_available()) or has_bf16(torch.device(device))
    weights = pretrained_weights(method, estimator)

    def choose() -> tuple[str, bool]:
        encoder = _pretrained(method)
        bf16 = fast and bool(list(encoder.parameters()))
        more = [weights[estimator]] if estimator else []
        return folder_name(method, encoder.state_dict(), device, bf16, *more), bf16

    def make_encoder() -> FrameEncoder:
        here = local_device(device)
        encoder, estimate = _pretrained(method).to(here), _estimator(estimator, here)
        if pretrained_weights(method, estimator) != weights:
            raise UserError("The pretrained weights have changed, or differ between the nodes.")
        if bf16:
            encoder.hold_in_bf16()
        return partial(encode, lambda f: encoder.prepare(estimate(f), here), encoder, here, bf16)

    name, bf16 = remember(_folders, repr([method.encoding(), weights, device, fast]), choose, 256)
    return Blocks(dataset, (root or cache_root()) / name, make_encoder, device)


@torch.no_grad()
def encode(
    prepare: Callable[[Sequence[Frame]], Batch],
    encoder: Encoder,
    device: torch.device,
    bf16: bool,
    frames: Sequence[Frame],
) -> Arrays:
    with full_precision(device):
        prepared = prepare(frames)
        size = NETWORK_BATCH[device.type] if list(encoder.parameters()) else len(frames)
        padded = torch.arange(len(frames) + -len(frames) % size).clamp(max=len(frames) - 1)
        with fast_precision(device, bf16):
            parts = [encoder({k: v[i] for k, v in prepared.items()}) for i in padded.split(size)]
    return {k: torch.cat([p[k] for p in parts])[: len(frames)].cpu().numpy() for k in parts[0]}


# Building a network draws random numbers, which must not shift those of training.
@torch.random.fork_rng(devices=[])
def _pretrained(method: Method) -> Encoder:
    return method.encoder(pretrained=True).eval()


@torch.random.fork_rng(devices=[])
def _estimator(name: str | None, device: torch.device) -> Callable:
    if not name:
        return list
    from depthscene.estimator.model import DepthEstimator

    return DepthEstimator.load(name, device)
