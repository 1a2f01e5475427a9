"""Backbones from transformers, by their hub name or folder."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from depthscene.methods.acm.backbones.blueprint import Blueprint
from depthscene.model_folders import model_folder, unloadable

SETTING = "method.backbone"
IMAGE_MODELS = {
    "siglip": "SiglipVisionModel",
    "clip": "CLIPVisionModelWithProjection",
    "dinov2": "Dinov2Model",
    "dinov2_with_registers": "Dinov2WithRegistersModel",
    "vit": "ViTModel",
    "resnet": "ResNetModel",
    "convnext": "ConvNextModel",
}
EMBEDDINGS = {"siglip": "pooler_output", "clip": "image_embeds"}
OF_ONE_SIZE = ("siglip", "clip", "vit")
"""Their position embeddings are fitted to another size only on request."""


class TransformersBackbone(nn.Module):
    def __init__(self, blueprint: Blueprint, *, pretrained: bool) -> None:
        import transformers

        super().__init__()
        described = json.loads(blueprint.config or describe(blueprint.name), object_hook=_inert)
        self.family, self.pretrained_cfg = described["family"], described["statistics"]
        self.embeds = blueprint.embedding and self.family in EMBEDDINGS
        kind = getattr(transformers, IMAGE_MODELS[self.family])
        config = kind.config_class(**described["config"])
        options = {"add_pooling_layer": False} if self.family == "vit" else {}
        if pretrained:
            self.model = load(kind, folder_of(blueprint.name), config=config, **options).train()
        else:
            self.model = kind(config, **options)
        for layer in self.model.modules():
            if isinstance(layer, nn.MultiheadAttention):  # SigLIP's pooling
                layer.register_forward_pre_hook(_tokens_first_in_memory)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The tokens or feature map, and the pooled embedding."""
        resized = self.family in OF_ONE_SIZE and images.shape[-1] != self.model.config.image_size
        output = self.model(images, **({"interpolate_pos_encoding": True} if resized else {}))
        return output.last_hidden_state, output[EMBEDDINGS[self.family]] if self.embeds else None

    @staticmethod
    def prefix_tokens(tokens_BNC: Tensor) -> int:
        """The class token and any registers come before the square of patches."""
        return int(tokens_BNC.shape[1] - math.isqrt(tokens_BNC.shape[1]) ** 2)


def folder_of(name: str, *needed: str) -> Path:
    return model_folder(name, SETTING, "config.json", "preprocessor_config.json", *needed)


def describe(name: str) -> str:
    """All that builds the image model but its weights, as JSON."""
    folder = folder_of(name)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        family = config.get("model_type", "").removesuffix("_vision_model")
        if family not in IMAGE_MODELS:
            raise unloadable(name, SETTING, f"its model_type is none of {', '.join(IMAGE_MODELS)}")
        processor = json.loads((folder / "preprocessor_config.json").read_bytes())
        statistics = {"mean": processor["image_mean"], "std": processor["image_std"]}
    except (OSError, ValueError, KeyError) as error:
        raise unloadable(name, SETTING, f"its settings cannot be read ({error!r})") from None
    if processor.get("do_normalize") is False:
        statistics = {"mean": [0.0] * 3, "std": [1.0] * 3}
    shared = {key: config[key] for key in ("projection_dim",) if key in config}
    own = config.get("vision_config", config) | shared
    own = {key: value for key, value in own.items() if "label" not in key and key[0] != "_"}
    return json.dumps({"family": family, "statistics": statistics, "config": own})


def load(kind: Any, folder: Path, **options: Any) -> Any:
    with _quietly():
        model, loading = kind.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"{len(missing)} tensors are missing, as {missing[0]}")
    return model


def _tokens_first_in_memory(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Otherwise torch copies the layer's weights for each token, in a third of the whole time."""
    probe, tokens = inputs[0], inputs[1].transpose(0, 1).contiguous().transpose(0, 1)
    return probe, tokens, tokens


def _inert(settings: dict[str, Any]) -> dict[str, Any]:
    """Some settings name kernels for transformers to download and run."""
    return {key: value for key, value in settings.items() if "implementation" not in key}


@contextmanager
def _quietly() -> Iterator[None]:
    """It would list every tensor of the half of a checkpoint that is not wanted."""
    from transformers import logging

    before = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(before)
