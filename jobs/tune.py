"""`depthscene tune` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["tune", *sys.argv[1:]])
