"""Embeds what classes are called, with the text model that was trained beside a backbone."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.errors import UserError, missing_extra
from depthscene.methods.acm.backbones import from_transformers
from depthscene.methods.acm.backbones.blueprint import library_of
from depthscene.methods.acm.backbones.loading import weights_digest
from depthscene.methods.acm.settings import AcmSettings
from depthscene.methods.acm.trunk import blueprint_of

PROMPTS = (
    "a photo of a {}.",
    "this is a photo of {}.",
    "a photo taken in a {}.",
    "a cluttered {}.",
)
TEXTS_AT_ONCE = 64

Embedder = Callable[[list[str]], Tensor]


def prompts_for(name: str, descriptions: Mapping[str, str | tuple[str, ...]]) -> tuple[str, ...]:
    if own := descriptions.get(name):
        return (own,) if isinstance(own, str) else own
    words = " ".join(re.split(r"[\s_/-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip()
    return tuple(prompt.format(words) for prompt in PROMPTS)


def class_embeddings(settings: AcmSettings, classes: Sequence[str]) -> Tensor:
    """For each class, the mean direction of its prompts."""
    prompts = tuple(prompts_for(name, settings.descriptions) for name in classes)
    weights = weights_digest(blueprint_of(settings, "rgb"), "pretrained")
    return _embeddings(settings.backbone, weights, prompts)


@lru_cache(maxsize=4)
@torch.no_grad()
def _embeddings(backbone: str, digest: str, prompts: tuple[tuple[str, ...], ...]) -> Tensor:
    texts = [text.lower() for own in prompts for text in own]  # as these models were trained
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        embed = _embedder(backbone)
        parts = [embed(texts[i : i + TEXTS_AT_ONCE]) for i in range(0, len(texts), TEXTS_AT_ONCE)]
    by_class = F.normalize(torch.cat(parts)).split(list(map(len, prompts)))
    return F.normalize(torch.stack([each.mean(0) for each in by_class]))


def _embedder(backbone: str) -> Embedder:
    load = _of_transformers if library_of(backbone) == "transformers" else _of_open_clip
    try:
        return load(backbone)
    except UserError:
        raise
    except Exception as error:  # the hub and both libraries each raise their own kinds
        cause = str(error).partition("\n")[0][:300]
        raise UserError(
            f"Could not load the text model of {backbone}: {cause}\n"
            "Choose a backbone that is published with one, or set method.name_weight=0."
        ) from error


def _of_transformers(backbone: str) -> Embedder:
    from transformers import AutoModel, AutoTokenizer

    folder = from_transformers.folder_of(backbone, "tokenizer.json")  # or it would make one up
    model = from_transformers.load(AutoModel, folder, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    length = model.config.text_config.max_position_embeddings

    def embed(texts: list[str]) -> Tensor:
        # SigLIP reads its last token, so it needs the padding that it was trained with.
        tokens = tokenizer(texts, padding="max_length", max_length=length, truncation=True)
        return model.get_text_features(torch.tensor(tokens["input_ids"])).pooler_output

    return embed


def _of_open_clip(backbone: str) -> Embedder:
    from depthscene.methods.acm.backbones.from_timm import published_settings

    try:
        import open_clip
    except ImportError:
        raise missing_extra(f"The text model of {backbone}", "clip") from None
    name = f"hf-hub:{published_settings(backbone).hf_hub_id}"
    model = open_clip.create_model_from_pretrained(name, return_transform=False).eval()
    tokenizer = open_clip.get_tokenizer(name)
    return lambda texts: model.encode_text(tokenizer(texts))
