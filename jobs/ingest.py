"""`depthscene ingest` as a Ray job. It takes the command's arguments."""

import sys

from depthscene.cli import main

main(["ingest", *sys.argv[1:]])
