"""`depthscene resume` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["resume", *sys.argv[1:]])
