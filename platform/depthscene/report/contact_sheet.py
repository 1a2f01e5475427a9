"""A sheet of sample frames, on which a wrong unit, turn or pairing shows at a glance."""

import math

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from depthscene.data.dataset import Dataset
from depthscene.frames import Frame
from depthscene.numerics.geometry import resize_depth
from depthscene.numerics.hha import hha
from depthscene.outputs import png_mark
from depthscene.report.charts import png, shortened
from depthscene.report.pictures import HHA_KEY

KIND = "contact sheet"
MOST_FRAMES = 24
LONGEST_SIDE = 320
LONGEST_NAME = 32


def contact_sheet(dataset: Dataset) -> bytes:
    """A PNG of RGB, depth and HHA for a frame or more of each class. Holes are black."""
    rows = _sample(dataset)
    frames = [_thumbnail(dataset.read_rows([row])[0]) for row in rows]
    panels = 1 if dataset.depth == "none" else 3
    across = 6 // panels
    down = math.ceil(len(rows) / across)
    figure = Figure(figsize=(15, 2.3 * down + 1.1), layout="constrained")
    grid = figure.subplots(down, across * panels, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()

    depths = [frame.depth for frame in frames if frame.depth is not None]
    farthest = max((float(np.percentile(depth, 99)) for depth in depths), default=0) or 1
    colours = ScalarMappable(Normalize(0, farthest), colormaps["turbo"].with_extremes(bad="black"))
    for row, frame, cells in zip(rows, frames, grid.reshape(-1, panels), strict=False):
        entry = dataset.index.slice(row, 1).to_pylist()[0]
        name = shortened(entry["name"], LONGEST_NAME)
        pictures = [(f"{dataset.classes[entry['label']]} ({entry['split']})\n{name}", frame.rgb)]
        if frame.depth is not None:
            coloured = colours.to_rgba(np.ma.masked_equal(frame.depth, 0), bytes=True)
            pictures.append(("depth", coloured))
            camera = torch.tensor([frame.depth_intrinsics])
            encoded = hha(torch.from_numpy(frame.depth)[None], camera)
            pictures.append(("HHA", encoded[0].permute(1, 2, 0).numpy()))
        for axes, (title, picture) in zip(cells, pictures, strict=False):
            axes.imshow(picture)
            axes.set_title(title, fontsize=9, parse_math=False)
    if depths:
        key = f"Depth in metres. Holes are black.\nHHA encodes the depth for a network: {HHA_KEY}."
        figure.colorbar(colours, ax=grid, location="bottom", label=key, aspect=90, fraction=0.02)
    figure.suptitle(f"Sample frames of {dataset.location.name}", parse_math=False)
    return png(figure, dpi=100, bbox_inches="tight", metadata=png_mark(KIND))


def _sample(dataset: Dataset) -> list[int]:
    """Frames spread evenly through each class, for as many classes as fit."""
    labels, classes = np.asarray(dataset.index["label"]), len(dataset.classes)
    rows: list[int] = []
    for label in _spread(np.arange(classes), MOST_FRAMES):
        rows += _spread(np.flatnonzero(labels == label), max(1, 12 // classes))
    return rows


def _spread(items: NDArray[np.int64], most: int) -> list[int]:
    return list(items[np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)].tolist())


def _thumbnail(frame: Frame) -> Frame:
    image = Image.fromarray(frame.rgb)
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    rgb, depth = np.asarray(image), frame.depth
    if depth is not None and max(depth.shape) > LONGEST_SIDE:
        depth = resize_depth(torch.from_numpy(depth), (image.height, image.width)).numpy()
    return Frame(rgb, depth, frame.intrinsics.resized(frame.rgb.shape, rgb.shape))
