"""Everyday jobs on daily data, small and large, through the API and as whole processes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import backtest
from scripts.benchmarks.harness import command, heading, measure, new_path, row
from scripts.benchmarks.markets import Market, Source, daily_market

_SIZES = (50, 500)
_TRADES = 24
_MONTHS_OF_DAILY_TRADES = 6
_HOLDINGS = 30
_MANDATE = {"long_only": True, "max_weight": 0.05, "max_turnover": 0.1}


class _Feature(NamedTuple):
    """`function` and the command `verb` take the same source and options. Only `run` must be given an --out."""

    verb: str
    source: Path
    strategy: str | None
    options: dict[str, Any]

    @property
    def function(self) -> Callable[..., Any]:
        return getattr(backtest, self.verb)

    def call(self) -> Any:
        return self.function(self.source, *([self.strategy] if self.strategy else []), **self.options)

    def arguments(self, folder: Path) -> list[Any]:
        arguments = [self.verb, self.source, *(["-s", self.strategy] if self.strategy else [])]
        for name, value in self.options.items():
            arguments += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
        return [*arguments, "--no-figure", "--out", new_path(folder)] if self.verb == "run" else arguments


def features(folder: Path, source: Source) -> None:
    heading("Job", "J", "API, s", "Whole process, s", "GB")
    for assets in _SIZES:
        market = daily_market(source, assets, _TRADES, folder)
        if market is None:
            continue
        for name, feature in _features_on(market, folder).items():
            if assets == _SIZES[0]:
                feature.call()  # imports, and loads the compiled kernels
            seconds = measure(feature.call)
            cost = command(*feature.arguments(folder))
            row(name, assets, seconds, cost.seconds, f"{cost.gigabytes:.2f}")


def _features_on(market: Market, folder: Path) -> dict[str, _Feature]:
    store = market.panel.folder
    end = market.options["end"]
    at_the_end = {"frequency": "daily", "top": market.options["top"], "date": end}
    each_day = {"rebalance": "1d", "start": f"{pd.Period(end) - _MONTHS_OF_DAILY_TRADES + 1}"}
    holdings = folder / "holdings.csv"
    largest = backtest.weights(store, "ew", **at_the_end | {"top": _HOLDINGS})
    largest[["asset", "weight"]].to_csv(holdings, index=False)
    run = new_path(folder)
    market.run("nl-lw").save(run)
    return {
        "`weights` by `learned`": _Feature("weights", store, "learned", at_the_end),
        f"`risk` of {_HOLDINGS} holdings by `learned`": _Feature(
            "risk", store, "learned", at_the_end | {"holdings": holdings}
        ),
        f"`nl-lw`, {_TRADES} trades": _Feature("run", store, "nl-lw", market.options),
        "`verify` of that run": _Feature("verify", run, None, {}),
        "The same run, long-only, with limits on weights and turnover": _Feature(
            "run", store, "nl-lw", market.options | _MANDATE
        ),
        f"`lw --rebalance 1d`, {_MONTHS_OF_DAILY_TRADES} months": _Feature(
            "run", store, "lw", market.options | each_day
        ),
    }
