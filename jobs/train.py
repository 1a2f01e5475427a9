"""`depthscene train` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["train", *sys.argv[1:]])
