"""Seconds from the command to the first training step, against a bare TorchTrainer.

Both start a new local Ray with one worker, and take one AdamW step of a small network. The
product's clock stops later, when its first epoch of one batch has also been validated.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import generated_rooms, train_command, use_home

BARE = """
import os, time, torch, ray.train, ray.train.torch

def loop():
    model = ray.train.torch.prepare_model(torch.nn.Conv2d(3, 16, 3))
    optimiser = torch.optim.AdamW(model.parameters())
    model(torch.rand(48, 3, 56, 56)).mean().backward()
    optimiser.step()
    return time.time()

ray.init("local", include_dashboard=False, log_to_driver=False)
trainer = ray.train.torch.TorchTrainer(loop, scaling_config=ray.train.ScalingConfig(num_workers=1))
print(trainer.fit().return_value)
"""


def bare() -> float:
    with TemporaryDirectory() as home:
        # With this file in its home, stock Ray does not ask cloud metadata addresses who hosts it.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        started, words = time.time(), [sys.executable, "-c", BARE]
        done = subprocess.run(
            words, env=os.environ | {"HOME": home}, capture_output=True, check=True
        )
    return float(done.stdout.split()[-1]) - started


def product(data: str, *settings: str) -> float:
    one_step = ["method.epochs=1", "method.batch_size=48", "scaling.device=cpu"]
    measured = train_command("acm-tiny", f"data={data}", *one_step, *settings, watch_memory=False)
    return measured.run.history()[0]["time"] - measured.started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for generated data and runs")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    use_home(args.folder)
    data = str(generated_rooms(args.folder).location)
    product(data, "scaling.workers=0")  # warms the cache
    ways = {"bare TorchTrainer": bare, "depthscene train": lambda: product(data)}
    turns = [[way() for way in ways.values()] for _ in range(args.repeats)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    print(f"{os.cpu_count()} cores, median of {args.repeats}")
    for name, seconds in zip(ways, medians, strict=True):
        print(f"{name:20}{seconds:6.1f} s{seconds / medians[0]:6.2f}x")


if __name__ == "__main__":
    main()
