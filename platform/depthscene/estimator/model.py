"""Depth from one image, through a transformers depth-estimation model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscene.errors import RunError
from depthscene.estimator.files import (
    Kind,
    Prediction,
    locate,
    read_prediction,
    unloadable,
)
from depthscene.frames import Frame
from depthscene.numerics.dead_sensors import is_blank
from depthscene.numerics.full_precision import full_precision
from depthscene.numerics.resizing import resize_by_area

LONGEST_SIDE = 320
WIDEST_ASPECT = 4
RELATIVE_RANGE = 10
"""A frame's farthest relative depth. Its nearest is 1."""
NEVER_RUN = "fusion_stage.layers.0.residual_layer1."
"""DPT's first fusion layer has no residual input, so a checkpoint may lack these weights."""


def depth_kind(estimator: str) -> Kind:
    """Fetches the model if need be, so that a wrong name fails before any work."""
    return read_prediction(locate(estimator), estimator).kind


@dataclass(frozen=True)
class DepthEstimator:
    model: Any
    processor: Any
    prediction: Prediction

    @classmethod
    def load(cls, name_or_folder: str, device: torch.device) -> Self:
        folder = locate(name_or_folder)
        prediction = read_prediction(folder, name_or_folder)
        import transformers

        transformers.logging.disable_progress_bar()
        offline = {"local_files_only": True, "trust_remote_code": False}
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **offline)
            model, loading = transformers.AutoModelForDepthEstimation.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                **offline,
            )
        except Exception as error:  # transformers and safetensors share no error type
            raise unloadable(name_or_folder, str(error)) from None
        if missing := sorted(key for key in loading["missing_keys"] if NEVER_RUN not in key):
            cause = f"it lacks {len(missing)} of its weights, such as {missing[0]}"
            raise unloadable(name_or_folder, cause)
        if not hasattr(processor, "post_process_depth_estimation"):
            raise unloadable(name_or_folder, "its image processor is not a depth model's")
        return cls(model.eval().to(device), processor, prediction)

    @property
    def kind(self) -> Kind:
        return self.prediction.kind

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)

    @torch.no_grad()
    def __call__(self, frames: Sequence[Frame]) -> list[Frame]:
        """The same frames with estimated depth. Each runs alone, so none affects another."""
        # In full float32, so that training and every later prediction see the same depth.
        with full_precision(self.model.device):
            return [
                replace(frame, depth=self._estimate(torch.tensor(frame.rgb))) for frame in frames
            ]

    def depth_of(self, rgb_HW3: Tensor) -> Tensor:
        """In torch alone, so that ONNX can hold it."""
        height, width = rgb_HW3.shape[:2]
        shrink = min(1, LONGEST_SIDE / max(height, width))
        size = max(1, round(height * shrink)), max(1, round(width * shrink))
        # Processors keep the aspect ratio, and would scale a thin strip to nothing or past memory.
        widest = WIDEST_ASPECT * min(height, width)
        shape = min(height, widest), min(width, widest)
        image = resize_by_area(rgb_HW3[None], shape)[0].round().byte().permute(2, 0, 1)
        inputs = self.processor(image, input_data_format="channels_first", return_tensors="pt")

        output = self.model(**inputs.to(self.model.device))
        sizes = {"target_sizes": [size]}
        if self.model.config.model_type == "zoedepth":  # to take its padding off again
            sizes["source_sizes"] = [shape]
        [result] = self.processor.post_process_depth_estimation(output, **sizes)
        depth = result["predicted_depth"].reshape(size).cpu()
        if not torch.compiler.is_exporting() and not depth.isfinite().all():
            raise RunError(
                "depth.estimator gave depth that is not finite: its weights are damaged."
            )
        if self.kind == "relative":
            depth = _on_a_common_scale(depth if self.prediction.inverse else 1 / depth)
        return depth.clamp_min(0)

    def _estimate(self, rgb: Tensor) -> NDArray[np.float32] | None:
        """The model would invent a room for a dead camera too."""
        return None if is_blank(rgb[None]) else self.depth_of(rgb).numpy()


def _on_a_common_scale(disparity: Tensor) -> Tensor:
    """Relative disparity has its own scale and shift in each frame, and planes span all frames."""
    far, near = disparity.quantile(torch.tensor([0.02, 0.98]))
    nearness = ((disparity - far) / (near - far)).nan_to_num(0).clamp(0, 1)
    return RELATIVE_RANGE / (1 + (RELATIVE_RANGE - 1) * nearness)
