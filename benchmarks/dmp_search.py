"""A DMP search over 12 depth-cluster counts, beside 12 runs of a stock script.

    python benchmarks/dmp_search.py DATASET MANIFEST STOCK_SCRIPT [--stock-runs 12]

The search is the whole command on an empty home: it starts Python and Ray, and computes SIFT.
STOCK_SCRIPT is as for dmp_speed.py, and is charged only the seconds that it reports.
With fewer --stock-runs, it runs evenly spread counts and their mean stands for each of the 12.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from printing import print_header, print_row

COUNTS = list(range(1, 13))
CORES = len(os.sched_getaffinity(0))
SETTINGS = ["method.codewords=1024", "method.pyramid=[1,2,4]", "method.svm_c=0.3"]
STOCK_OPTIONS = f"--codewords 1024 --pyramid 1 2 4 --C 0.3 --threads {CORES}"


def run_for_json(*words: str, **environment: str) -> dict:
    command = [sys.executable, "-B", *words]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("manifest")
    parser.add_argument("stock_script")
    parser.add_argument("settings", nargs="*", help="for the search, such as scaling.workers=0")
    parser.add_argument("--stock-runs", type=int, default=len(COUNTS))
    args = parser.parse_intermixed_args()

    space = f"search.space={{method.depth_clusters: {COUNTS}}}"
    words = ["tune", "dmp-paper", f"data={args.dataset}", space, *SETTINGS, *args.settings]
    with TemporaryDirectory() as home:
        start = time.perf_counter()
        search = run_for_json("-m", "depthscene", *words, "--json", DEPTHSCENE_HOME=home)
        whole = time.perf_counter() - start
    assert [trial["status"] for trial in search["trials"]] == ["finished"] * len(COUNTS)
    trials = search["seconds"]["encode"] + search["seconds"]["search"]
    print(f"{CORES} cores. Stages of the search: {search['seconds']}")

    print_header("Depth clusters", "Stock seconds", "Stock, test %", "Search, validation %")
    times = []
    for run in range(args.stock_runs):
        place = int((run + 0.5) * len(COUNTS) / args.stock_runs)
        options = [*STOCK_OPTIONS.split(), "--depth-clusters", str(COUNTS[place])]
        stock = run_for_json(args.stock_script, args.manifest, *options)
        times.append(stock["seconds"]["total"]["wall"])
        scores = (stock["mean_class_accuracy"], search["trials"][place]["score"])
        print_row(COUNTS[place], times[-1], *(f"{100 * score:.1f}" for score in scores))
    stock_total = len(COUNTS) * statistics.mean(times)
    print(f"12 stock runs: {stock_total:.1f} s")
    print(f"SIFT and 12 trials: {trials:.1f} s, {trials / stock_total:.1%} of that")
    print(f"The whole command: {whole:.1f} s, {whole / stock_total:.1%} of that")


if __name__ == "__main__":
    main()
