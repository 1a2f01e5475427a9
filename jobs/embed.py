"""`depthscene embed` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["embed", *sys.argv[1:]])
