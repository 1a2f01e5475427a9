"""AlexNet's convolutions, with torchvision's parameter names and outputs, arranged for speed."""

import torch.nn.functional as F
from torch import Tensor, nn


class FoldedStem(nn.Conv2d):
    """The 11x11, stride 4 convolution on 3 channels, run as a 3x3 one on 48.

    Matrix units idle on three channels. Folding each 4x4 block of pixels into channels fills them.
    """

    def __init__(self) -> None:
        super().__init__(3, 64, kernel_size=11, stride=4, padding=2)

    def forward(self, images: Tensor) -> Tensor:
        bottom, right = (4 * ((side - 7) // 4 + 3) - side - 2 for side in images.shape[2:])
        folded = _fold(F.pad(images, (2, right, 2, bottom)))
        return F.conv2d(folded, _fold(F.pad(self.weight, (0, 1, 0, 1))), self.bias)


def _fold(planes: Tensor) -> Tensor:
    """Like pixel_unshuffle, but straight to the channels-last layout in one copy."""
    blocks = planes.unflatten(3, (-1, 4)).unflatten(2, (-1, 4))
    return blocks.permute(0, 2, 4, 3, 5, 1).flatten(3).permute(0, 3, 1, 2)


class AlexNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # ReLU commutes with max pooling, and has a quarter of the work after it.
        self.features = nn.Sequential(
            FoldedStem(),
            nn.MaxPool2d(3, 2),
            nn.ReLU(),
            nn.Conv2d(64, 192, 5, padding=2),
            nn.MaxPool2d(3, 2),
            nn.ReLU(),
            nn.Conv2d(192, 384, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(384, 256, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(256, 256, 3, padding=1),
            nn.MaxPool2d(3, 2),
            nn.ReLU(),
        )

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(images)
