"""Backbones by their timm names, which cover open_clip's checkpoints too."""

import re
from contextlib import suppress
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from torch import nn

from depthscene import plugins
from depthscene.errors import UserError, suggestion
from depthscene.methods.acm.backbones.blueprint import BUILT_IN, OPEN_CLIP_FILE, Blueprint


def build(blueprint: Blueprint, pretrained: bool, **options: Any) -> nn.Module:
    name = blueprint.name.removeprefix("timm/")
    published = published_settings(name)
    if published and published.fixed_input_size:
        options["img_size"] = blueprint.side
        options |= {"dynamic_img_size": True} if blueprint.or_less else {}
    if not (embeds := blueprint.embedding and is_language_image(name)):
        options["num_classes"] = 0  # in a CLIP, that layer is the projection to the embedding
    from_hub = pretrained and "pretrained_cfg_overlay" not in options
    if from_hub and is_language_image(name) and published and published.hf_hub_id:
        with suppress(OSError, EntryNotFoundError):  # where there is none, timm finds its own file
            file = hf_hub_download(published.hf_hub_id, OPEN_CLIP_FILE)
            options["pretrained_cfg_overlay"] = {"file": file}
    network = timm.create_model(name, pretrained, **options)
    network.embeds = embeds
    return network


def published_settings(name: str) -> Any:
    name = name.removeprefix("timm/")
    if not timm.is_model(name) and name in plugins.loaded:
        timm.models.register_model(plugins.loaded[name])
    if not timm.is_model(name):
        known = [*BUILT_IN, *timm.list_models()]
        raise UserError(
            f"method.backbone: no backbone is named {name!r}. {suggestion(name, known)}"
        )
    if not (builder := timm.models.model_entrypoint(name)).__module__.startswith("timm."):
        plugins.loaded[name] = builder  # the user registered it, and Ray's workers have not
    try:
        return timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise UserError(f"method.backbone: {error}") from None


def is_language_image(name: str) -> bool:
    """Weights that were fine-tuned as a classifier no longer give the embedding."""
    tag = getattr(published_settings(name), "tag", None) or ""
    return bool(re.search("clip|siglip", name + tag)) and not re.search(r"(^|_)(ft|in\d+k)", tag)


def with_own_activation(name: str) -> str:
    """timm loads weights that were trained with QuickGELU into a GELU network without a word."""
    notes = getattr(published_settings(name), "notes", None) or ()
    if "quickgelu" in name or "quickgelu" not in str(notes).lower():
        return name
    variant = name.replace("_clip_", "_clip_quickgelu_")
    return variant if timm.is_model(variant.removeprefix("timm/")) else name
