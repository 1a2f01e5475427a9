"""Depth maps of planes, worked out exactly."""

import math

import numpy as np
import torch

from depthscene.frames import Intrinsics


def box_room(size, *, pitch=15, roll=0, camera_height=1.5, wall=4.0):
    """A floor and a far wall: depth [1,H,W], intrinsics [1,4], true height in cm, floor mask."""
    camera = Intrinsics.assumed(*size)
    v, u = np.mgrid[1 : size[0] + 1, 1 : size[1] + 1]
    a, b = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
    pitch, roll = math.radians(pitch), math.radians(roll)
    b = b * math.cos(roll) + a * math.sin(roll)
    down, ahead = b * math.cos(pitch) + math.sin(pitch), math.cos(pitch) - b * math.sin(pitch)
    floor = down / camera_height > ahead / wall
    depth = 1 / np.maximum(down / camera_height, ahead / wall)
    height_cm = 100 * (camera_height - depth * down)
    return torch.tensor(depth[None], dtype=torch.float32), torch.tensor([camera]), height_cm, floor
