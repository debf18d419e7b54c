"""Remake the shipped weights of `learned`: python -m scripts.train_learned STORE [--years 2009 2014] [--jobs 2]

STORE holds the US panel of reports/README.md. Each file is what `backtest train STORE --until YEAR-12` makes.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import backtest
from backtest.strategies.learned import weights

YEARS = range(1989, 2025, 5)


def remake(store: Path, year: int) -> Path:
    made = backtest.train(store, until=f"{year}-12", out=weights.SHIPPED / f"{year}.npz", overwrite=True)
    return made.replace(made.with_name(weights.shipped_name(weights.load(made).cut_off)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store", type=Path)
    parser.add_argument("--years", type=int, nargs="+", default=YEARS)
    parser.add_argument("--jobs", type=int, default=2, help="Each needs about 3 GB.")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        for path in pool.map(partial(remake, given.store), given.years):
            print(path, flush=True)


if __name__ == "__main__":
    main()
