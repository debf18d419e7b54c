"""scripts/benchmark [PART...] [--seed N] [--store STORE [--end MONTH]] prints Markdown tables."""

import argparse
import tempfile
import warnings
from pathlib import Path

from scripts.benchmarks import daily, features, mandates, ratios, reports, scaling, sizes, streaming
from scripts.benchmarks.harness import CORES
from scripts.benchmarks.markets import Source

ON_ANY_STORE = (daily.protocol, streaming.online, daily.own_costs, features.features)
PARTS = {
    part.__name__: part
    for part in (
        *(ratios.walk_forwards, ratios.estimators, ratios.paper, ratios.simulation, ratios.imports),
        ratios.daily_import,
        *ON_ANY_STORE,
        *(scaling.daily_networks, mandates.mandates, mandates.names_gap, ratios.appending, reports.daily_report),
        *(scaling.cores, sizes.strategies, sizes.daily_strategies, sizes.commands, sizes.scale),
    )
}

parser = argparse.ArgumentParser(prog="scripts/benchmark")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. By default all.")
parser.add_argument("--seed", type=int, default=0, help="Of the synthetic data.")
parser.add_argument("--store", type=Path, help="Daily returns and caps for protocol, online, own_costs and features.")
parser.add_argument("--end", metavar="YYYY-MM", help="The last month of the store to use.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown part: {', '.join(unknown)}")
warnings.simplefilter("ignore")
print(f"{CORES} cores, seed {arguments.seed}")
source = Source(arguments.seed, arguments.store, arguments.end)
every = ON_ANY_STORE if arguments.store else PARTS.values()
for part in [PARTS[name] for name in arguments.parts] or every:
    with tempfile.TemporaryDirectory() as folder:
        part(Path(folder), source if part in ON_ANY_STORE else source.seed)
