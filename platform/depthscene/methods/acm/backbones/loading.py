"""Builds backbone networks and loads their weights. timm is imported only where it is needed."""

import copy
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from depthscene import model_folders, plugins
from depthscene.bucket_path import BucketPath, local_copies, readable_path
from depthscene.errors import UserError
from depthscene.methods.acm.backbones.alexnet import AlexNet
from depthscene.methods.acm.backbones.blueprint import OPEN_CLIP_FILE, Blueprint, library_of
from depthscene.methods.acm.backbones.from_transformers import TransformersBackbone, folder_of
from depthscene.storage import file_digest
from depthscene.tensor_files import state_digest


class TinyNet(nn.Module):
    """Three strided convolutions, for demos and tests."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for narrow, wide in pairwise((3, 16, 32, 64)):
            convolution = nn.Conv2d(narrow, wide, 3, stride=2, padding=1, bias=False)
            self.features.extend([convolution, nn.BatchNorm2d(wide), nn.ReLU()])

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(images)


def build_backbone(blueprint: Blueprint, weights: str) -> Any:
    if weights == "random":
        return _build(blueprint)
    return copy.deepcopy(_shared_backbone(blueprint, weights))


def _shared_backbone(blueprint: Blueprint, weights: str) -> nn.Module:
    """This process's one loaded copy, which must not be changed."""
    return _pretrained(blueprint, weights, _source_digest(blueprint, weights))


def weights_digest(blueprint: Blueprint, weights: str) -> str:
    """A hash of the file that the backbone is loaded from."""
    published = getattr(network := _shared_backbone(blueprint, weights), "pretrained_cfg", {})
    if weights == "pretrained" and library_of(blueprint.name) == "plug-in":
        return state_digest(network.state_dict())  # only it knows its file
    if weights == "pretrained" and (repository := published.get("hf_hub_id")):
        from huggingface_hub import try_to_load_from_cache

        for name in (OPEN_CLIP_FILE, "model.safetensors"):
            if isinstance(file := try_to_load_from_cache(repository, name), str):
                return file_digest(Path(file))
    return _source_digest(blueprint, weights)


def _source_digest(blueprint: Blueprint, weights: str) -> str:
    """What can be known before loading. Published weights may have their hash in their address."""
    if library_of(blueprint.name) == "transformers":
        return model_folders.digest(folder_of(blueprint.name))
    return weights if weights == "pretrained" else file_digest(_local_file(weights))


def _local_file(weights: str) -> Path:
    try:
        if not (file := readable_path(weights)).is_file():
            raise UserError(f"method.weights: there is no file {weights}.")
        return local_copies([file]) / file.name if isinstance(file, BucketPath) else file
    except OSError as error:
        raise UserError(f"method.weights: {weights} cannot be read: {error}") from None


@lru_cache(maxsize=2)
def _pretrained(blueprint: Blueprint, weights: str, digest: str) -> nn.Module:
    name = blueprint.name
    try:
        # Loading happens once a process, so it must leave the seeded generator as it found it.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.manual_seed(0)  # what a plug-in leaves random is then the same in each process
            if weights != "pretrained":
                return _from_state(blueprint, _read_checkpoint(_local_file(weights)))
            if name == "tiny":
                raise ValueError("none are published")
            if name == "alexnet":
                from torchvision.models import AlexNet_Weights

                return _from_state(blueprint, dict(AlexNet_Weights.DEFAULT.get_state_dict()))
            return _build(blueprint, pretrained=True)
    except UserError:
        raise
    except Exception as error:  # the hub, pickle and safetensors each raise their own kinds
        cause = str(error).partition("\n")[0][:300]
        raise UserError(
            f"Could not load the weights of {name} ({weights}): {cause}\n"
            "Set method.weights to a checkpoint file, or to `random` to train from scratch."
        ) from error


def _read_checkpoint(file: Path) -> dict[str, Tensor]:
    if file.suffix == ".safetensors":
        return load_file(file)
    # Places365's models were wrapped in DataParallel, which adds "module." to their keys.
    content = torch.load(file, map_location="cpu", weights_only=True)
    state = content.get("state_dict", content)
    return {key.replace("module.", ""): value for key, value in state.items()}


def _from_state(blueprint: Blueprint, state: dict[str, Tensor]) -> nn.Module:
    if (library := library_of(blueprint.name)) == "transformers":
        raise UserError("For other weights of a transformers model, give method.backbone a folder.")
    network = _build(blueprint)
    needed = [key for key in network.state_dict() if not key.endswith("num_batches_tracked")]
    if missing := [key for key in needed if key not in state]:
        raise ValueError(f"{len(missing)} of {len(needed)} tensors are missing, as {missing[0]}")
    state = {key: state[key] for key in needed}
    if library == "timm":  # timm also fits position embeddings to the image size
        return _build(blueprint, pretrained=True, pretrained_cfg_overlay={"state_dict": state})
    network.load_state_dict(state, strict=False)
    return network


def _build(blueprint: Blueprint, pretrained: bool = False, **options: Any) -> nn.Module:
    match library_of(name := blueprint.name):
        case "built-in":
            return AlexNet() if name == "alexnet" else TinyNet()
        case "transformers":
            return TransformersBackbone(blueprint, pretrained=pretrained)
        case "timm":
            from depthscene.methods.acm.backbones import from_timm

            return from_timm.build(blueprint, pretrained, **options)
    network = plugins.load(name)(pretrained=pretrained, img_size=blueprint.side, num_classes=0)
    if not (isinstance(network, nn.Module) and hasattr(network, "forward_features")):
        raise UserError(f"method.backbone: {name} must return a module with forward_features.")
    return network
