"""`depthscene predict` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["predict", *sys.argv[1:]])
