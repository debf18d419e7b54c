"""The data that a job's strategies read."""

from dataclasses import replace

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.time.calendar import month_of_day
from backtest.core.time.known import counts_from, trading_days
from backtest.core.time.months import last_day
from backtest.core.time.spans import Frequency
from backtest.data.panel import Panel
from backtest.data.store.attributes import Attributes
from backtest.data.store.rows import row_keys
from backtest.engine.market import factors
from backtest.engine.market.loading import Loader
from backtest.engine.market.returns import Market
from backtest.engine.market.schedule import Bounds
from backtest.engine.market.timing import Timing, frequencies_of
from backtest.engine.settings import Settings
from backtest.strategies.screens.takeovers import LOOKBACK
from backtest.strategies.strategy import Strategy

_HALT_MEMORY = 18  # months: a halt is judged by the year before it, and may have begun six months before a window


def first_month_read(panel: Panel, timing: Timing, strategies: list[Strategy], bounds: Bounds) -> int:
    """The earliest month that any window, screen or test of eligibility reaches."""
    if timing.window_spec.expands:
        return panel.first_month
    reaches = [LOOKBACK, *(one.estimator.history for one in strategies if one.estimator.history)]
    lengths = [
        (timing.calendars[window_spec.frequency], window_spec.periods)
        for window_spec in (timing.window_spec, *timing.window_specs)
    ]
    lengths += [(timing.of_run, timing.min_history)]
    lengths += [(calendar, calendar.periods(span)) for calendar in timing.calendars.values() for span in reaches]
    day = int(last_day(bounds.first - 1))  # a month early, since a portfolio may be formed within a month
    months = [month_of_day(one.ends[max(one.ended_by(day) - length - 1, 0)]) for one, length in lengths]
    return min(months) - _HALT_MEMORY


def load_market(panel: Panel, loader: Loader, timing: Timing, settings: Settings, strategies: list[Strategy]) -> Market:
    """Returns at each frequency that the strategies or the ledger need, and attributes dated by when they are known."""
    needed: set[Frequency] = {
        timing.ledger,
        timing.window_spec.frequency,
        *(window_spec.frequency for window_spec in timing.window_specs),
    }
    if any(one.reads_every_frequency for one in strategies):
        needed |= set(frequencies_of(panel))
    with_factors = {
        window_spec.frequency
        for one, window_spec in zip(strategies, timing.window_specs, strict=True)
        if "factors" in one.inputs
    }
    returns = {}
    has_rf = factors.has_risk_free(panel)
    for frequency in sorted(needed):
        calendar = timing.calendars[frequency]
        table = factors.on_calendar(panel, calendar, timing.calendars.get(panel.finest, calendar))
        has_factors = frequency in with_factors and factors.available_factors(panel, frequency)
        names = factors.chosen_factors(panel, frequency, settings.factors) if has_factors else []
        returns[frequency] = factors.beside(loader.series(frequency), table, names, has_rf)
    reads_bars = panel.has_bars and any("bars" in one.inputs for one in strategies)
    trading = trading_days(*timing.calendars.values())
    attributes = _as_known(panel.attributes, trading)
    return Market(panel.assets, returns, attributes, has_rf, trading, loader.bars() if reads_bars else None)


def _as_known(attributes: Attributes, trading: Ints) -> Attributes:
    """Each value dated by the first close that may read it."""
    tables = {}
    for name, rows in attributes.tables.items():
        keys = row_keys(rows.asset, counts_from(rows.time, trading))
        # A month-end value may count before that of the day before, which it then replaces for good.
        keys = np.minimum.accumulate(keys[::-1])[::-1]
        days = keys - row_keys(rows.asset, np.zeros_like(rows.time))
        tables[name] = replace(rows, time=days.astype(rows.time.dtype))
    return Attributes(tables)
