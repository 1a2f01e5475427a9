"""Train and tune RGB-D scene classifiers on Ray.

Each verb of the command is a function here. Torch and Ray load when one is called.
"""

from depthscene.api.comparing import compare
from depthscene.api.datasets import ingest, inspect
from depthscene.api.demo import demo
from depthscene.api.encoding import encode
from depthscene.api.evaluation import evaluate
from depthscene.api.exporting import export
from depthscene.api.predicting import load, predict
from depthscene.api.resuming import resume
from depthscene.api.searching import trainable, tune
from depthscene.api.serving import serve
from depthscene.api.training import train
from depthscene.api.ui import ui
from depthscene.errors import RunError, UserError

__all__ = [
    "RunError",
    "UserError",
    "compare",
    "demo",
    "encode",
    "evaluate",
    "export",
    "ingest",
    "inspect",
    "load",
    "predict",
    "resume",
    "serve",
    "train",
    "trainable",
    "tune",
    "ui",
]
