import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthscene.numerics import geometry
from depthscene.numerics.geometry import resize_depth, surface_normals
from geometry.scenes import box_room


def least_squares_normals(depth, intrinsics, radius):
    fx, fy, cx, cy = intrinsics
    v, u = np.mgrid[1 : depth.shape[0] + 1, 1 : depth.shape[1] + 1]
    rays = np.stack([(u - cx) / fx, (v - cy) / fy, np.ones_like(depth)], axis=-1)
    normals = np.zeros_like(rays)
    for row, column in np.argwhere(depth > 0):
        near = (abs(v - 1 - row) <= radius) & (abs(u - 1 - column) <= radius) & (depth > 0)
        normal, _, rank, _ = np.linalg.lstsq(rays[near], 1 / depth[near], rcond=1e-9)
        if rank == 3:
            normals[row, column] = normal / np.linalg.norm(normal)
            normals[row, column] *= np.sign(normal @ rays[row, column])
    return normals.transpose(2, 0, 1)


@given(
    seed=st.integers(0, 1000),
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    radius=st.integers(1, 4),
    stride=st.integers(1, 3),
    holes=st.sampled_from([0, 0.3, 0.8]),
)
def test_normals_match_a_least_squares_fit_in_each_window(seed, size, radius, stride, holes):
    random = np.random.default_rng(seed)
    depth = np.float32(random.uniform(2, 2.2, size) * (random.random(size) >= holes))
    camera = (500.0, 450.0, 300.0, -200.0)
    ours = surface_normals(torch.tensor(depth)[None], torch.tensor([camera]), radius, stride)
    expected = least_squares_normals(depth.astype(float), camera, radius)
    np.testing.assert_allclose(ours[0], expected[:, ::stride, ::stride], atol=2e-3)


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("stride", [1, 5])
def test_the_gpus_window_sums_equal_the_cpus_even_under_autocast(axis, stride):
    images = torch.rand(2, 13, 24, generator=torch.Generator().manual_seed(0))
    terms = [(images, power) for power in range(3)]
    with torch.autocast("cpu"):
        convolved = geometry._window_sums_by_convolution(terms, 4, stride, axis)
    torch.testing.assert_close(convolved, geometry._window_sums_by_shifts(terms, 4, stride, axis))


@given(seed=st.integers(0, 1000), size=st.tuples(st.integers(1, 70), st.integers(1, 70)))
def test_resizing_invents_no_depth_between_surfaces_or_holes(seed, size):
    values = np.float32([0, np.nan, np.inf, -1, 1, 1, 3, 3])
    depth = np.random.default_rng(seed).choice(values, (2, 17, 23))
    resized = resize_depth(torch.tensor(depth), size).numpy()
    assert resized.shape == (2, *size)
    if size != (17, 23):
        near = [np.isclose(resized, surface, rtol=0.035, atol=0) for surface in (0, 1, 3)]
        assert np.any(near, axis=0).all()


def test_a_surface_keeps_its_depth_beside_a_hole():
    depth = torch.full((1, 20, 20), 2.5)
    depth[:, 5:15, 5:15] = 0
    resized = resize_depth(depth, (50, 30))
    assert (resized == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert (resized[resized > 0] - 2.5).abs().max() < 1e-5


@pytest.mark.parametrize("size", [(45, 60), (333, 444)])
def test_a_resized_plane_is_the_plane_seen_at_that_size(size):
    resized = resize_depth(box_room((120, 160), pitch=70)[0], size)
    expected = box_room(size, pitch=70)[0]
    torch.testing.assert_close(resized[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], rtol=1e-4, atol=0)
