"""Checks ACM's settings against the backbones and the data, before any work."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from depthscene.bucket_path import readable_path
from depthscene.contracts import DataFacts
from depthscene.errors import UserError, suggestion
from depthscene.methods.acm.backbones.blueprint import library_of
from depthscene.methods.acm.backbones.text import class_embeddings
from depthscene.methods.acm.settings import AcmSettings
from depthscene.methods.acm.trunk import trunk_shape

Settings = TypeVar("Settings", bound=AcmSettings)


def suited(settings: Settings, data: DataFacts, tell: Callable[[str], None]) -> Settings:
    settings = settings.model_copy(update=_usable_modalities(settings, data, tell))
    settings = settings.model_copy(update=_full_names(settings))
    if settings.frozen and settings.weights == "random":
        raise UserError("A frozen backbone needs trained weights: method.weights is `random`.")
    if settings.depth_scale < 1 and "depth" in settings.modalities and not _depth_fits(settings):
        tell("The backbone or the graph needs more than method.depth_scale gives, so it is 1.")
        settings = settings.model_copy(update={"depth_scale": 1.0})
    for modality in settings.modalities:
        if settings.graph_nodes > (cells := trunk_shape(settings, modality).cells):
            raise UserError(
                f"method.graph_nodes is {settings.graph_nodes}, but "
                f"{settings.backbone_of(modality)}'s feature map has only {cells} cells at "
                f"{settings.crop_size} px. Lower it, or raise method.crop_size."
            )
    if settings.name_weight and "rgb" not in settings.modalities:
        tell("The classes' names are matched with colour, so without it they play no part.")
        return settings.model_copy(update={"name_weight": 0.0})
    if settings.name_weight:
        _check_names(settings, data.class_names)
    return settings


def _usable_modalities(
    settings: AcmSettings, data: DataFacts, tell: Callable[[str], None]
) -> dict[str, Any]:
    if "depth" not in settings.modalities or data.depth == "metric":
        return {}
    if data.depth == "relative":
        raise UserError(
            "depth.estimator gives relative depth, but HHA and normals need metres. "
            "Choose a metric estimator, or set method.modalities=[rgb]."
        )
    if "rgb" not in settings.modalities:
        raise UserError("The data set has no depth. Add rgb to method.modalities.")
    tell("The data set has no depth, so ACM trains on RGB alone.")
    return {"modalities": ("rgb",)}


def _full_names(settings: AcmSettings) -> dict[str, str]:
    """Paths become absolute, since workers run in other folders."""
    names = {}
    if settings.weights not in ("pretrained", "random"):
        names["weights"] = str(readable_path(settings.weights).absolute())
    for setting in ("backbone", "depth_backbone"):
        library = library_of(name) if (name := getattr(settings, setting)) else None
        if library == "transformers" and (folder := readable_path(name)).is_dir():
            names[setting] = str(folder.absolute())
        elif library == "timm":
            from depthscene.methods.acm.backbones.from_timm import with_own_activation

            names[setting] = with_own_activation(name)
    return names


def _depth_fits(settings: AcmSettings) -> bool:
    try:
        return trunk_shape(settings, "depth").cells >= settings.graph_nodes
    except UserError:
        return False


def _check_names(settings: AcmSettings, classes: Sequence[str]) -> None:
    if not trunk_shape(settings, "rgb").embeds or settings.weights == "random":
        raise UserError(
            f"The classes' names need a pretrained language-image backbone, with method.pool and "
            f"method.embedding on, and {settings.backbone} as it is set gives no such embedding. "
            "Choose one as acm-text does, or set method.name_weight=0."
        )
    for name in settings.descriptions:
        if name not in classes:
            raise UserError(
                f"method.descriptions: there is no class {name!r}. {suggestion(name, classes)}"
            )
    class_embeddings(settings, classes)  # so that a missing text model shows before any work
