"""Wrote dataset-v1/. That copy stays as it is, to show that later releases can read it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from depthscene.api.datasets import ingest

if __name__ == "__main__":
    with TemporaryDirectory() as source:
        for n, name in enumerate(["train/hall/0", "train/office/1", "test/office/2"]):
            stem = Path(source, name)
            stem.parent.mkdir(parents=True)
            Image.new("RGB", (16, 12), (10 * n, 100, 200)).save(f"{stem}.png")
            depth = 2000 + 100 * n + np.arange(48).reshape(6, 8)
            np.save(f"{stem}.npy", depth.astype(np.float32 if n else np.uint16))
        target = Path(__file__).parent / "dataset-v1"
        ingest(source, target, depth_unit="mm", intrinsics="14,14,8.5,6.5", workers=0)
