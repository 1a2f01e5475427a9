"""`depthscene audit` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["audit", *sys.argv[1:]])
