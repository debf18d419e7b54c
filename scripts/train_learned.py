"""Remake the shipped weights of `learned`: python -m scripts.train_learned STORE... [--years 2009 2014] [--jobs 2]

The stores are those of docs/learned.md, in its order. Each file is what `backtest train STORE... --until YEAR-12`
makes of the stores that have enough data by then.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import backtest
from backtest.core.time.months import parse_day
from backtest.strategies.learned import weights
from backtest.training.episodes import TooLittleError, TrainingData

YEARS = range(1989, 2025, 5)


def has_begun(panel: backtest.Panel, until: str) -> bool:
    try:
        TrainingData.of(panel, parse_day(until), seed=0)
    except TooLittleError:
        return False
    return True


def remake(stores: list[Path], device: str, year: int) -> Path:
    until = f"{year}-12"
    panels = [panel for panel in map(backtest.Panel.open, stores) if has_begun(panel, until)]
    made = backtest.train(panels, until=until, out=weights.SHIPPED / f"{year}.npz", overwrite=True, device=device)
    return made.replace(made.with_name(weights.shipped_name(weights.load(made).cut_off)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stores", type=Path, nargs="+")
    parser.add_argument("--years", type=int, nargs="+", default=YEARS)
    parser.add_argument("--jobs", type=int, default=1, help="Each needs up to 12 GB.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        for path in pool.map(partial(remake, given.stores, given.device), given.years):
            print(path, flush=True)


if __name__ == "__main__":
    main()
