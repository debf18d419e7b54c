"""scripts/benchmark [PART...] [--seed N] prints Markdown tables."""

import argparse
import tempfile
import warnings
from pathlib import Path

from scripts.benchmarks import daily, mandates, ratios, reports, scaling, sizes
from scripts.benchmarks.harness import CORES

PARTS = {
    part.__name__: part
    for part in (
        *(ratios.walk_forwards, ratios.estimators, ratios.paper, ratios.simulation, ratios.imports),
        ratios.daily_import,
        *(daily.protocol, scaling.daily_networks, mandates.mandates, ratios.appending, reports.daily_report),
        *(scaling.cores, sizes.strategies, sizes.daily_strategies, sizes.commands, sizes.scale),
    )
}

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. By default all.")
parser.add_argument("--seed", type=int, default=0, help="Of the synthetic data.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown part: {', '.join(unknown)}")
warnings.simplefilter("ignore")
print(f"{CORES} cores, seed {arguments.seed}")
for name in arguments.parts or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        PARTS[name](Path(folder), arguments.seed)
