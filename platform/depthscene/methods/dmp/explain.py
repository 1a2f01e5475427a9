"""The paper's Figs. 3 and 4: a frame's depth planes and its histogram of depths."""

import numpy as np

from depthscene.contracts import Batch, Panel
from depthscene.frames import Frame

HISTOGRAM_BARS = 12


def depth_panels(frame: Frame, prepared: Batch, attention: Batch) -> list[Panel]:
    places, planes = prepared["places"][0].numpy(), attention["planes"][0].numpy()
    # One grid is enough to draw. The next grid, or the padding, starts again from the top.
    restarts = np.flatnonzero(np.diff(places[:, 1]) < 0)
    places = np.abs(places[: restarts[0] + 1] if len(restarts) else places)
    places = places[places[:, 2] > 0]
    if not len(places):
        return [Panel("No depth: classified by appearance alone", frame.rgb)]

    depths = places[:, 2]
    if len(planes) == 1:
        picture = Panel("One plane: classified by appearance alone", frame.rgb)
    else:
        nearest = np.abs(depths[:, None] - planes).argmin(1)
        legend = [f"{plane:.3g} m" for plane in planes]
        picture = Panel(
            "Each patch's nearest depth plane", frame.rgb, places[:, :2], nearest, legend
        )

    # One range for most frames of a model, so that their histograms can be compared.
    farthest = max(1.5 * planes[-1], depths.max())
    counts, edges = np.histogram(depths, HISTOGRAM_BARS, (0, farthest))
    middles = (edges[1:] + edges[:-1]) / 2
    bars = {f"{at:.3g}": float(n / len(depths)) for at, n in zip(middles, counts, strict=True)}
    return [picture, Panel("Share of patches by depth (m)", bars=bars)]
