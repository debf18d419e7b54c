"""The daily panels that benchmarks run on: a synthetic one with a real panel's traits, or a store of the user's."""

from pathlib import Path
from typing import Any, NamedTuple

import backtest
from backtest import Panel, Result
from backtest.core.time.months import month_name, parse_month
from scripts.benchmarks.harness import measure_briefly

WINDOW_MONTHS = 60
_LISTED_PER_HELD = 1.6  # so that the largest J change, and some are young
_SHARE_CLASSES = 0.02  # of the assets


class Source(NamedTuple):
    """Where benchmark data comes from. `end` is the last month of the store to use."""

    seed: int
    store: Path | None
    end: str | None


class Market(NamedTuple):
    """A panel, and the options of `run` that give the daily protocol on it."""

    panel: Panel
    options: dict[str, Any]

    def run(self, strategies: Any, **options: Any) -> Result:
        return backtest.run(self.panel, strategies, **self.options | options)

    def timed(self, strategies: Any, **options: Any) -> tuple[float, Result]:
        """The median seconds of a whole backtest on all cores, and its result."""
        self.run(strategies, **options | {"start": self.options["end"]})  # imports, and loads the compiled kernels
        results = []
        seconds = measure_briefly(lambda: results.append(self.run(strategies, **options)))
        return seconds, results[0]


def daily_market(source: Source, assets: int, trades: int, folder: Path) -> Market | None:
    """The largest `assets` over the last `trades` months, read from disk. None if the store has too few."""
    store = source.store or folder / f"market-{assets}-{trades}"
    if not store.exists():
        listed = round(_LISTED_PER_HELD * assets)
        traits = {"daily": True, "bars": True, "share_classes": round(_SHARE_CLASSES * listed)}
        backtest.synthetic_market(listed, WINDOW_MONTHS + trades, seed=source.seed, **traits).save(store)
    panel = Panel.open(store)
    if len(panel.assets) < assets:
        return None
    end = source.end if source.store and source.end else month_name(panel.last_month)
    start = month_name(parse_month(end) - trades + 1)
    return Market(panel, {"frequency": "daily", "top": assets, "start": start, "end": end})
