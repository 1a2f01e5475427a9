import cv2
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthscene.numerics.resizing import resize_by_area

sides = st.integers(1, 90)


@given(st.tuples(sides, sides), st.tuples(sides, sides), st.booleans())
def test_resizing_by_area_is_opencvs(heights, widths, grows):
    """OpenCV takes no areas where one side grows and the other shrinks."""
    old, new = zip(
        sorted(heights, reverse=not grows), sorted(widths, reverse=not grows), strict=True
    )
    image = np.random.default_rng(0).integers(0, 256, (*old, 3), np.uint8)
    expected = cv2.resize(image.astype(np.float32), new[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(
        resize_by_area(torch.tensor(image)[None], new)[0], expected, atol=0.3
    )


def test_a_hole_spreads_only_to_the_pixels_over_it():
    image = torch.ones(1, 8, 8)
    image[0, 3, 3] = torch.nan
    assert resize_by_area(image, (3, 5))[0].isnan().nonzero().tolist() == [[1, 1], [1, 2]]
