"""`depthscene evaluate` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["evaluate", *sys.argv[1:]])
