"""SIFT, neighbours, LLC and k-means against plain loops, OpenCV and scikit-learn."""

import itertools
import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from depthscene.numerics import codebook, kmeans, products, sift
from depthscene.numerics.llc import llc
from depthscene.numerics.ranks import Share


def texture(height, width, seed=0):
    noise = np.random.default_rng(seed).uniform(0, 255, (height, width))
    return cv2.GaussianBlur(noise, None, 1.5).astype(np.float32)


def describe(image, patches=(16,), step=6, root=False, floor=0):
    histograms = sift.dense_sift(torch.from_numpy(image.copy())[None], patches, step)
    return sift.to_bytes(histograms, root=root, contrast_floor=floor)[0]


def descriptors(count, seed):
    return describe(texture(16, 16 + 6 * (count - 1), seed)).to(torch.int8)


def sift_by_loop(image, x, y, patch, root):
    edged, cell = np.pad(image.astype(float), 1, "edge"), patch / 4
    histogram = np.zeros((4, 4, 8))
    for row, column in np.ndindex(image.shape):
        u, v = (column + 0.5 - x) / cell, (row + 0.5 - y) / cell
        if max(abs(u), abs(v)) >= 2.5:
            continue
        dx = edged[row + 1, column + 2] - edged[row + 1, column]
        dy = edged[row + 2, column + 1] - edged[row, column + 1]
        place = (v + 1.5, u + 1.5, math.atan2(dy, dx) % (2 * math.pi) / (math.pi / 4))
        weight = math.hypot(dx, dy) * math.exp(-(u * u + v * v) / 8)
        for i, j, k in itertools.product(*((math.floor(p), math.floor(p) + 1) for p in place)):
            if 0 <= i < 4 and 0 <= j < 4:
                shares = (1 - abs(p - q) for p, q in zip(place, (i, j, k), strict=True))
                histogram[i, j, k % 8] += weight * math.prod(shares)
    clipped = np.minimum(histogram.ravel() / np.linalg.norm(histogram), 0.2)
    return np.sqrt(clipped / clipped.sum()) if root else clipped / np.linalg.norm(clipped)


@pytest.mark.parametrize("root", [False, True])
def test_sift_agrees_with_a_loop_over_pixels(root):
    image = texture(27, 35)
    found = describe(image, (12, 24), 9, root).numpy()
    centres = sift.patch_centres(27, 35, (12, 24), 9) * (35, 27)
    patches = [12] * 6 + [24] * 2
    expected = [
        sift_by_loop(image, x, y, p, root) for (x, y), p in zip(centres, patches, strict=True)
    ]
    assert np.abs(found - sift.UNIT * np.array(expected)).max() < 0.51


def test_sift_is_close_to_opencvs():
    image = np.clip((texture(64, 64) - 128) * 4 + 128, 0, 255).astype(np.uint8)
    centres = sift.patch_centres(64, 64, (24,), 10) * 64
    points = [cv2.KeyPoint(float(x), float(y), 24 / 6, 0) for x, y in centres]
    theirs = cv2.SIFT_create(sigma=0.5).compute(image, points)[1].reshape(-1, 16, 8)
    theirs = theirs[:, :, -np.arange(8)].reshape(-1, 128)  # Its angles run the other way.
    ours = describe(image, (24,), 10).float()
    assert torch.cosine_similarity(ours, torch.from_numpy(theirs)).min() > 0.97


def test_faint_blank_and_missing_patches():
    ramp = np.tile(np.arange(40, dtype=np.float32), (40, 1)) + texture(40, 40) / 1000
    middle = 12
    whole, faint = (describe(ramp, root=True, floor=f)[middle].float().norm() for f in (0, 4))
    assert (whole, faint) == pytest.approx((256, 64), abs=3)
    for value in (7, np.nan):
        assert not describe(np.full((20, 20), value, np.float32)).any()
    ramp[:3, :3] = np.nan
    assert describe(ramp, root=True)[0].float().norm() == pytest.approx(256, abs=3)


def test_a_patch_and_its_mirror_image_face_the_same_way():
    image = texture(16, 130)
    (ours, turned), (theirs, also_turned) = (
        sift.face_right(describe(each)) for each in (image, image[:, ::-1])
    )
    assert (ours.int() - theirs.flip(0).int()).abs().max() <= 1
    assert (turned != also_turned.flip(0)).all()


@given(st.integers(5, 70), st.integers(0, 99), st.booleans())
def test_neighbours_are_exact_with_or_without_byte_instructions(words, seed, portable):
    points, book = descriptors(40, seed), descriptors(words, seed + 1)
    book[1], book[2], points[0], points[1] = book[0], 0, 0, book[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(codebook.SCORES_AT_ONCE, "cpu", 128 * 17)
        if portable:
            patch.setattr(products, "_has_byte_instructions", lambda device: False)
        indices, distances = codebook.nearest_words(points, book, 5)
    expected = (points.long() - book.long()[:, None]).square().sum(2).sort(dim=0, stable=True)
    assert torch.equal(indices, expected.indices[:5])
    assert torch.equal(distances.long(), expected.values[:5])


@pytest.mark.parametrize("words", [1, 3, 60])
def test_llc_agrees_with_the_closed_form(words):
    points, book = descriptors(50, 0), descriptors(words, 1)
    points[0], points[1] = book[0], 0
    indices, weights = llc(points, book, codebook.squared_distances(book))
    for point, near, found in zip(points.double(), indices.T, weights.T, strict=True):
        shifted = (book[near].double() - point).numpy()
        covariance = shifted @ shifted.T
        ridge = (1e-4 * covariance.trace() or 1) * np.eye(len(near))
        expected = np.linalg.solve(covariance + ridge, np.ones(len(near)))
        np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-4)


def test_the_codebook_is_as_tight_as_scikit_learns():
    points = descriptors(1200, 0)
    share = Share.of(torch.arange(30), 0, 1, lambda x: x)
    centres = kmeans.cluster_descriptors(points.view(30, 40, 128), 12, share, seed=0)
    inertia = codebook.nearest_words(points, centres, 1)[1].sum()
    assert inertia < 1.03 * KMeans(12, random_state=0).fit(points.double()).inertia_


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_depth_planes_are_scikit_learns_centres_at_any_scale(scale):
    depths = np.random.default_rng(0).lognormal(1, 0.5, 4000).astype(np.float32) * scale
    with_holes = torch.cat([torch.from_numpy(depths), torch.zeros(900)])
    planes = kmeans.cluster_depths(kmeans.depth_histogram(with_holes, lambda x: x), 3)
    start = np.quantile(depths, [1 / 6, 3 / 6, 5 / 6])[:, None]
    expected = KMeans(3, init=start, tol=0).fit(depths[:, None]).cluster_centers_[:, 0]
    np.testing.assert_allclose(planes, expected, rtol=0.03)
