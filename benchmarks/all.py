"""Every speed comparison, one after another. Each times its own baseline in the same run.

python benchmarks/all.py NYUV2_MANIFEST [--stock-dmp SCRIPT]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import depthscene

NYUV2_CAMERA = "518.858,519.470,325.582,253.736"


def commands(manifest: Path, stock_dmp: Path | None, data: Path, scratch: Path) -> list[list]:
    if torch.cuda.is_available():
        others = ["--backbones", "resnet18", "vit_small_patch14_dinov2"]
        training = [[data], [data, *others, "--loops", "expert", "product", "compiled"]]
        search = [data]
    else:
        training = [[data, "--loops", "loader", "ray", "fp32", "expert", "product"]]
        search = [data, "--tiny", "--stock-trials", 3]
    return [
        *(["training.py", *words] for words in training),
        ["search.py", *search],
        ["hha.py"],
        *([["dmp_speed.py", manifest, stock_dmp]] if stock_dmp else []),
        ["startup.py", scratch],
        ["scaling.py", scratch, "--cpus-per-worker", 0.5],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--stock-dmp", type=Path, help="the DMP baseline; see docs/dmp.md")
    args = parser.parse_args()
    failed = []
    with TemporaryDirectory() as folder:
        os.environ["DEPTHSCENE_HOME"] = f"{folder}/home"
        data = Path(folder, "nyu")
        depthscene.ingest(args.manifest, data, depth_unit="mm", intrinsics=NYUV2_CAMERA, workers=0)
        for script, *words in commands(args.manifest, args.stock_dmp, data, Path(folder, "work")):
            print(f"\n## {script}", *words, flush=True)
            command = [sys.executable, Path(__file__).with_name(script), *map(str, words)]
            if subprocess.run(command).returncode:
                failed.append(script)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
