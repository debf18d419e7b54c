"""The data that a backtest needs, cut into windows of the past."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, EstimationError, unknown
from backtest.core.months import month_name, months_of
from backtest.data.panel import Panel
from backtest.data.rows import run_lengths
from backtest.engine.daily import DailyReturns
from backtest.engine.settings import Settings
from backtest.engine.universe import Universe
from backtest.strategies.portfolio.screen import Screen
from backtest.strategies.window import GivenPast, Window

FF3 = ("Mkt-RF", "SMB", "HML")
HALTED_MONTHS = 6
_ROUNDING = 1e-4


class Market:
    """Everything that workers need, and nothing else of the panel."""

    def __init__(self, panel: Panel, universe: Universe, settings: Settings, inputs: set[str]) -> None:
        self.universe, self.settings = universe, settings
        rows = universe.rows
        self._origin = min(month - self.length(month, min(settings.top, default=None)) + 1 for month in universe.ranked)
        self.factor_names = factor_columns(panel, settings) if "factors" in inputs else []
        self.has_rf = "RF" in panel.factors
        table = _monthly_factors(panel, self.factor_names + ["RF"] * self.has_rf, self._origin, universe.last)
        self._factors = table[:, : len(self.factor_names)] if self.factor_names else None
        self._rf = table[:, -1] if self.has_rf else np.zeros(len(table))
        self._excess = rows["ret"] - self._rf[np.maximum(rows.time - self._origin, 0)]
        self._zeros_before = np.concatenate([[0], np.cumsum(np.abs(rows["ret"]) < 1e-12, dtype="int32")])
        flat = np.maximum(_unchanged_for(rows["ret"]), _unchanged_for(self._excess))
        self._halted = flat >= min(HALTED_MONTHS, settings.window)
        self._daily = None
        if "daily" in inputs and panel.has_daily:
            wanted = np.zeros(len(rows.names), bool)
            wanted[rows.asset] = True
            self._daily = DailyReturns(panel.fine_rows(self._origin, universe.last, wanted))

    @property
    def nbytes(self) -> int:
        return 40 * len(self._excess) + (self._daily.nbytes if self._daily else 0)

    def rf(self, month: int) -> float:
        return float(self._rf[month - self._origin])

    def length(self, month: int, top: int | None) -> int:
        """An expanding window reaches back over all the months that the assets have in common."""
        if not self.settings.expanding:
            return self.settings.window
        return int(self.universe.rows["history"][self.universe.ranked[month][:top]].min())

    def excess(self, rows: Ints, length: int) -> Floats:
        """(length, J) excess returns that end at these rows."""
        # A view of every run of `length` rows. NumPy's sliding_window_view costs more than the copy itself.
        runs = np.ndarray((len(self._excess) - length + 1, length), float, self._excess, strides=(8, 8))
        return runs[rows - (length - 1)].T

    def screen(self, rows: Ints, returns: Floats) -> Screen:
        """Hide stale assets, whose lack of variance would draw the whole portfolio, and merge identical ones."""
        length = len(returns)
        zeros = self._zeros_before[rows + 1] - self._zeros_before[rows + 1 - length]
        live = np.flatnonzero(~self._halted[rows] & (2 * zeros <= length))
        if not len(live):
            raise EstimationError("every asset is halted or has stale prices")
        group, first = np.full(len(rows), -1), _first_twins(returns[:, live] if len(live) < len(rows) else returns)
        if first is None:
            group[live] = np.arange(len(live))
            return Screen(live, group, np.ones(len(live), int))
        shown, group[live], copies = np.unique(first, return_inverse=True, return_counts=True)
        return Screen(live[shown], group, copies)

    def window(self, month: int, rows: Ints, returns: Floats, inputs: set[str], fitted: Floats | None = None) -> Window:
        """Estimators get copies, so that no view leads to a later month."""
        assets, start = self.universe.rows.asset[rows], month - len(returns) + 1
        factors = load_daily = None
        if self._factors is not None and "factors" in inputs:
            factors = self._factors[start - self._origin : month - self._origin + 1].copy()
        if self._daily and "daily" in inputs:
            load_daily = GivenPast({"daily": self._daily.between(start, month, assets)})
        names = self.universe.rows.names[assets]
        return Window(returns, factors, names, month_name(month), self.settings.seed, fitted, past=load_daily)


def _first_twins(returns: Floats) -> Ints | None:
    """For each asset, the first whose returns equal its own but for rounding. None if all differ."""
    # Sorting on a sum of months brings twins close together, and a second sum rules out most neighbours.
    recent, early = returns[-1] + returns[-2], returns[0] + returns[1]
    order = np.argsort(recent)
    recent, early, first = recent[order], early[order], None
    for step in range(1, len(order)):
        near = recent[step:] - recent[:-step] < 2 * _ROUNDING
        if not near.any():
            break
        for at in np.flatnonzero(near & (np.abs(early[step:] - early[:-step]) < 2 * _ROUNDING)):
            pair = order[[at, at + step]]
            if np.ptp(returns[:, pair], axis=1).max() < _ROUNDING:
                first = np.arange(len(order)) if first is None else first
                first[first == first[pair].max()] = first[pair].min()
    return first


def _unchanged_for(values: Floats) -> Ints:
    same: Flags = np.abs(np.diff(values, prepend=np.nan)) < 1e-12
    return run_lengths(same)


def factor_columns(panel: Panel, settings: Settings) -> list[str]:
    """The factors named, or else FF3, or else all that the store has."""
    available = [str(name) for name in panel.factors if name != "RF"]
    if settings.factors is None:
        return list(FF3) if set(FF3) <= set(available) else available
    from backtest.data.factors import canonical_name

    by_lower = {name.lower(): name for name in available}
    for name in settings.factors:
        if canonical_name(name).lower() not in by_lower:
            raise unknown("factor", name, available)
    return list(dict.fromkeys(by_lower[canonical_name(name).lower()] for name in settings.factors))


def _monthly_factors(panel: Panel, columns: list[str], first: int, last: int) -> Floats:
    table = panel.factors[columns].set_axis(months_of(panel.factors.index)).reindex(range(first, last + 1))
    values = table.to_numpy(float)
    for month, column in np.argwhere(np.isnan(values))[:1]:
        raise DataError(
            f"{columns[column]} is missing for {month_name(first + month)}, which this backtest needs. "
            "Import factors that cover it, or choose other months with --start and --end."
        )
    return values
