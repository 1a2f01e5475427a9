"""Train and tune RGB-D scene classifiers on Ray.

Each verb of the command is a function here. Torch and Ray load when one is called.
"""

import os
from importlib import import_module

from depthscene.api.argument_types import type_checked
from depthscene.api.auditing import audit
from depthscene.api.comparing import compare
from depthscene.api.datasets import ingest, inspect
from depthscene.api.demo import demo
from depthscene.api.embedding import embed
from depthscene.api.encoding import encode
from depthscene.api.evaluation import evaluate
from depthscene.api.exporting import export
from depthscene.api.housekeeping import clean, runs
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
    "audit",
    "clean",
    "compare",
    "demo",
    "embed",
    "encode",
    "evaluate",
    "export",
    "ingest",
    "inspect",
    "load",
    "predict",
    "resume",
    "runs",
    "serve",
    "train",
    "trainable",
    "tune",
    "ui",
]

_verbs = {name: type_checked(globals()[name]) for name in __all__ if name.islower()}
# A package's first import binds its name here, which would later replace the verb `runs`.
import_module("depthscene.runs")
globals().update(_verbs)

# By default torch's threads spin for milliseconds at each barrier. Beside a busy neighbour, such as
# one of Ray's own processes, that makes a fit many times slower. OpenMP reads this as torch loads.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
