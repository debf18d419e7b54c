"""Every strategy and rule, from small to large."""

from pathlib import Path

import backtest
from backtest.core.time.months import month_name
from backtest.strategies.registry import built_in
from scripts.benchmarks.harness import command, heading, measure, new_path, row

SHAPES = [(30, 120), (200, 60), (200, 120), (200, 240), (500, 120), (2000, 120)]
DAILY_SHAPES = [(100, 47), (500, 23), (2000, 3)]  # assets, and months held
DAILY_STRATEGIES = [
    "lw",
    "nl-lw",
    "sf-nl-lw",
    "ewma",
    "ewvol-nl",
    "average-oracle",
    "dcc-nl",
    "afm1-dcc-nl",
    "idr-dcc-nl",
    "dnn-fm",
    "learned",
]
COMBINATIONS = ["auto", "best(lw,nl-lw)", "mix(lw,nl-lw)"]
COMMAND_ASSETS = 200
COMMAND_MONTHS = 36  # held
CENTURY_SECURITIES = 30_000
CENTURY_MONTHS = 1200
CENTURY_ASSETS = 2000  # held
CENTURY_JOBS = [  # with the months held
    (["ew,lw,ff3f,nl-lw,sf-nl-lw"], 960),
    (["ew,dnn-fm,sdnn-fm,poet,ff3f,nl-lw,sf-nl-lw,rn-fm"], 12),
    (["learned"], 12),
    (["ensemble", "--cost-aware"], 12),
]
RULES = {
    "--long-only": True,
    "--max-weight": 0.04,
    "--gross": 1.6,
    "--max-turnover": 0.1,
    "--target-vol": 0.08,
    "--objective": "risk-parity",
    "--cost-aware": True,
    "--rebalance": 3,
    "--expanding": True,
}


_EVERY_INPUT = {"daily": True, "bars": True, "sectors": True}
_WINDOW_MONTHS = 120
_LISTED_PER_HELD = 1.3


def _windows_timed(assets: int) -> int:
    return 2 if assets >= 500 else 6


def strategies(folder: Path, seed: int) -> None:
    """Milliseconds a window on one core, through the API, with loading and accounting."""
    heading("ms a window", *(f"J = {assets:,}, n = {window}" for assets, window in SHAPES))
    markets = [
        backtest.synthetic_market(
            assets, window + _windows_timed(assets) - 1, seed=seed, start="1990-02", churn=0, **_EVERY_INPUT
        )
        for assets, window in SHAPES
    ]
    jobs = {f"`{name}`": (name, {}) for name in [*built_in(), *COMBINATIONS]}
    jobs |= {
        f"`lw {rule}`" if value is True else f"`lw {rule} {value}`": ("lw", {rule[2:].replace("-", "_"): value})
        for rule, value in RULES.items()
    }
    for label, (name, options) in jobs.items():
        backtest.run(markets[0], name, jobs=1, **options)
        cells = []
        for panel, (assets, window) in zip(markets, SHAPES, strict=True):
            if name == "sample" and assets >= window:
                cells.append("singular")
                continue
            seconds = measure(lambda: backtest.run(panel, name, window=window, jobs=1, **options))
            cells.append(f"{1e3 * seconds / _windows_timed(assets):,.{int(seconds < 0.1)}f}")
        row(label, *cells)


def daily_strategies(folder: Path, seed: int) -> None:
    """The daily protocol on all cores: milliseconds a window through the API, then seconds as a whole process."""
    heading("1,260 days", *(f"J = {assets:,}, {months + 1} trades" for assets, months in DAILY_SHAPES))
    stores = [folder / f"daily{assets}" for assets, _ in DAILY_SHAPES]
    for store, (assets, months) in zip(stores, DAILY_SHAPES, strict=True):
        backtest.synthetic_market(assets, 58 + months, seed=seed, churn=0, **_EVERY_INPUT).save(store)
    for name in DAILY_STRATEGIES:
        backtest.run(stores[0], name, frequency="daily", jobs=1)
        cells = []
        for store, (_, months) in zip(stores, DAILY_SHAPES, strict=True):
            seconds = measure(lambda: backtest.run(store, name, frequency="daily"))
            cost = command("run", store, "-s", name, "--frequency", "daily", "--no-figure", "--out", store / name)
            cells.append(f"{1e3 * seconds / (months + 1):,.1f} ms; {cost.seconds:.1f} s, {cost.gigabytes:.1f} GB")
        row(f"`{name}`", *cells)


def commands(folder: Path, seed: int) -> None:
    """Each strategy and rule as a whole process, on all cores."""
    heading(f"Whole process, J = {COMMAND_ASSETS}, {COMMAND_MONTHS} months", "Seconds", "GB")
    store = folder / "commands"
    listed = round(_LISTED_PER_HELD * COMMAND_ASSETS)
    backtest.synthetic_market(listed, _WINDOW_MONTHS + COMMAND_MONTHS, seed=seed, churn=0.2, **_EVERY_INPUT).save(store)
    jobs = [["-s", name] for name in [*built_in(), *COMBINATIONS] if name != "sample"]
    jobs += [["-s", "lw", rule, *([] if value is True else [value])] for rule, value in RULES.items()]
    for arguments in jobs:
        cost = command("run", store, *arguments, "--top", COMMAND_ASSETS, "--no-figure", "--out", new_path(folder))
        row(f"`{' '.join(map(str, arguments[1:]))}`", cost.seconds, f"{cost.gigabytes:.2f}")


def scale(folder: Path, seed: int) -> None:
    """A large universe from a store the size of CRSP's monthly file."""
    heading(f"J = {CENTURY_ASSETS:,}, whole process", "Months", "Seconds", "GB")
    traits = {"start": "1925-01", "churn": 0.97, "lifetime": 170}
    panel = backtest.synthetic_market(CENTURY_SECURITIES, CENTURY_MONTHS, seed=seed, **traits)
    panel.save(store := folder / "century")
    for arguments, months in CENTURY_JOBS:
        sample = ("--top", CENTURY_ASSETS, "--start", month_name(panel.last_month - months + 1))
        cost = command("run", store, "-s", *arguments, *sample, "--out", new_path(folder))
        row(f"`{' '.join(arguments)}`", months, cost.seconds, f"{cost.gigabytes:.1f}")
