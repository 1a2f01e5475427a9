"""Finds a depth estimator's files, and reads what it predicts without importing transformers."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

from depthscene import model_folders
from depthscene.errors import UserError

Kind = Literal["metric", "relative"]
SETTING = "depth.estimator"
FAMILIES = ("depth_anything", "depth_pro", "dpt", "glpn", "zoedepth")


class Prediction(NamedTuple):
    kind: Kind
    inverse: bool
    """Whether larger values are nearer."""


def locate(estimator: str) -> Path:
    return model_folders.model_folder(estimator, SETTING)


def read_prediction(folder: Path, estimator: str) -> Prediction:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise unloadable(estimator, f"its config.json cannot be read ({error})") from None
    match config:
        case {"model_type": "depth_anything", "depth_estimation_type": "metric"}:
            return Prediction("metric", inverse=False)
        case {"model_type": "zoedepth" | "glpn"} | {
            "model_type": "depth_pro",
            "use_fov_model": True,
        }:
            return Prediction("metric", inverse=False)
        case {"model_type": "depth_pro"}:  # its scale comes from the field of view
            return Prediction("relative", inverse=False)
        case {"model_type": "depth_anything" | "dpt"}:
            return Prediction("relative", inverse=True)
    raise unloadable(estimator, f"its model_type is none of {', '.join(FAMILIES)}")


def unloadable(estimator: str, cause: str) -> UserError:
    return model_folders.unloadable(estimator, SETTING, cause)
