"""Runs an exported graph on frames in a folder, with only ONNX Runtime, NumPy and Pillow.

Usage: python onnx_alone.py MODEL.onnx FOLDER fx,fy,cx,cy. It writes FOLDER/outputs.npz.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

if __name__ == "__main__":
    session, folder = onnxruntime.InferenceSession(sys.argv[1]), Path(sys.argv[2])
    intrinsics, outputs = np.array([sys.argv[3].split(",")], np.float32), []
    for file in sorted(folder.glob("rgb/*")):
        rgb = np.asarray(Image.open(file).convert("RGB"))[None]
        depth = (
            np.asarray(Image.open(folder / "depth" / f"{file.stem}.png"), np.float32)[None] / 1000
        )
        feed = {"rgb": rgb, "depth": depth, "intrinsics": intrinsics}
        outputs.append(session.run(["probabilities", "unknown"], feed))
    np.savez(folder / "outputs.npz", *map(np.concatenate, zip(*outputs, strict=True)))
