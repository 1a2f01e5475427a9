"""`depthscene encode` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["encode", *sys.argv[1:]])
