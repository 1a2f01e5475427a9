import numpy as np
import torch

from depthscene.frames import Frame, Intrinsics
from depthscene.methods.acm import Acm
from depthscene.methods.acm.views import central_windows, crop, random_windows

CPU = torch.device("cpu")


def test_the_papers_crops_are_whole_pixel_slices_from_every_corner():
    settings = Acm(image_size=20, crop_size=16)
    torch.manual_seed(0)
    image = torch.randint(256, (3, 20, 20), dtype=torch.uint8)
    slices = torch.stack([image[:, y : y + 16, x : x + 16] for y in range(5) for x in range(5)])
    views = crop(settings, "rgb", image.expand(300, -1, -1, -1), random_windows(settings, 300, CPU))
    distances = (views[:, None] - slices).abs().amax((2, 3, 4))
    assert distances.amin(1).max() < 0.01
    assert len(distances.argmin(1).unique()) == 25

    mirrored = random_windows(Acm(image_size=20, crop_size=16, flip=True), 300, CPU)
    arguments = settings, "rgb", image.expand(300, -1, -1, -1), mirrored
    assert (crop(*arguments, whole_pixels=True) - crop(*arguments)).abs().max() < 0.01

    (centre,) = central_windows(settings, image[None])
    assert (crop(settings, "rgb", image[None], centre) - slices[12]).abs().max() < 0.01


def test_zoomed_windows_stay_inside_the_frame():
    windows = random_windows(Acm(zoom=0.3, flip=True), 1000, CPU)
    assert (windows[:, :2].abs() + windows[:, 2:].abs()).max() <= 1 + 1e-6
    assert 400 < (windows[:, 0] < 0).sum() < 600


def test_mirrored_normals_are_those_of_the_mirrored_room():
    settings = Acm(depth_input="normals", image_size=32, crop_size=32, flip=True)
    wall = np.tile(1 / np.linspace(0.3, 0.6, 64, dtype=np.float32), (48, 1))
    rgb, camera = np.zeros((48, 64, 3), np.uint8), Intrinsics.assumed(48, 64)
    frames = [Frame(rgb, depth.copy(), camera) for depth in (wall, wall[:, ::-1])]
    images = settings.encoder(pretrained=False).prepare(frames, CPU)["depth"]
    _, mirror = central_windows(settings, images[:1])
    assert (images[0].float() - images[1]).abs().max() > 50
    assert (crop(settings, "depth", images[:1], mirror) - images[1]).abs().max() <= 2
