"""What a backbone is built from, and which library builds it."""

from typing import Literal, NamedTuple

from depthscene import plugins

BUILT_IN = ("alexnet", "tiny")
OPEN_CLIP_FILE = "open_clip_model.safetensors"


class Blueprint(NamedTuple):
    name: str
    side: int
    """Of the square images that it reads."""
    or_less: bool = False
    """Whether it also reads smaller ones."""
    embedding: bool = False
    """Whether a language-image backbone keeps the layers that pool its embedding."""
    config: str | None = None
    """A transformers model's settings as JSON. Unset: they are read from its folder."""


def library_of(name: str) -> Literal["built-in", "plug-in", "timm", "transformers"]:
    if name in BUILT_IN:
        return "built-in"
    if plugins.is_reference(name):
        return "plug-in"
    return "transformers" if "/" in name.removeprefix("timm/") else "timm"
