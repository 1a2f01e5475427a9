"""Train and tune RGB-D scene classifiers on Ray.

Each verb of the command is a function here. Torch and Ray load when one is called.
"""

from depthscene.api.evaluation import evaluate
from depthscene.api.training import train
from depthscene.errors import RunError, UserError

__all__ = ["RunError", "UserError", "evaluate", "train"]
