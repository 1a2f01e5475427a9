"""Writes settings.md from the settings' own definitions: python docs/settings.py"""

import json
from pathlib import Path

from pydantic import BaseModel

from depthscene.config import Experiment
from depthscene.config.loading import fields
from depthscene.methods import METHODS

PAGE = Path(__file__).with_suffix(".md")
OPENING = """\
# Settings

One dotted path names a setting on the command line, in a [recipe](recipes.md), in a search space
and in MLflow. These are the defaults where a recipe says nothing. `docs/settings.py` writes this
page.
"""


def table(title: str, group: type[BaseModel], prefix: str = "") -> str:
    lines = [f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
    for path, field in fields(group, prefix):
        if path == "method.name":
            continue
        unset = field.is_required() or field.default is None
        default = "" if unset else "`{}`".format(json.dumps(field.default).replace('"', ""))
        lines.append(f"| `{path}` | {default} | {' '.join(field.description.split())} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    methods = [table(f"`method.name: {name}`", kind, "method.") for name, kind in METHODS.items()]
    return "\n".join([OPENING, table("Every run", Experiment), *methods])


if __name__ == "__main__":
    PAGE.write_text(page())
