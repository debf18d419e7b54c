"""Cut the market into the windows that estimators see."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError, first_few
from backtest.core.lazy import lazy
from backtest.core.time.spans import MONTH, Frequency, Span
from backtest.engine.forecasts.screening import Screener
from backtest.engine.job import Job, Place
from backtest.engine.market.returns import Market
from backtest.engine.market.timing import LEAST_PERIODS, WindowSpec
from backtest.engine.market.universe import Formation
from backtest.strategies.numerics.completion import LEAST_KNOWN, completed
from backtest.strategies.past import Bars
from backtest.strategies.screens.applying import screened
from backtest.strategies.screens.screen import Screen
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Before, Window

_ROLLING_CELLS = 1e5


def window_periods(job: Job, formation: Formation, top: int | None, window_spec: WindowSpec) -> range:
    """An expanding window reaches back over all the periods that the assets have in common."""
    series = job.market.returns[window_spec.frequency].total
    stop = series.calendar.ended_by(formation.stop.known)
    if not window_spec.expands:
        return range(max(stop - window_spec.periods, 0), stop)
    assets = formation.held(top)
    start = int(series.first[assets].max())
    if window_spec.frequency == "monthly":  # a missing month ends a history, and a missing day does not
        gaps = np.flatnonzero(np.isnan(series.block(assets, start, stop)).any(axis=1))
        start += int(gaps[-1]) + 1 if len(gaps) else 0
    return range(max(min(start, stop - window_spec.periods), 0), stop)


def later_periods(job: Job, formation: Formation, frequency: Frequency) -> range:
    """Those that begin while the portfolio is held and end within the run. Only scores and the ledger read them."""
    calendar = job.timing.calendars[frequency]
    start, stop = (int(calendar.ends.searchsorted(one.day)) + 1 for one in (formation.stop, formation.until))
    stop = min(stop, calendar.ended_by(job.universe.stops[-1].known))
    return range(min(start, stop), stop)


@dataclass(frozen=True)
class MarketPast:
    """A window's assets at any frequency, over the days after `opens` through `known`, or over another span."""

    market: Market
    assets: Ints
    opens: int
    known: int

    def per_year(self, frequency: Frequency) -> float | None:
        returns = self.market.returns.get(frequency)
        return returns.calendar.per_year if returns and returns.calendar.ended_by(self.known) else None

    def periods(self, frequency: Frequency, span: Span | None) -> range:
        calendar = self.market.returns[frequency].calendar
        stop = calendar.ended_by(self.known)
        return range(calendar.ended_by(self.opens) if span is None else max(stop - calendar.periods(span), 0), stop)

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        returns, periods = self.market.returns[frequency], self.periods(frequency, span)
        table = returns.total.block(self.assets, periods.start, periods.stop).astype(float, copy=False)
        is_missing = np.isnan(table)
        if not is_missing.any():
            return table
        # Returns that stopped a month ago or more would be taken for the latest.
        table[:, is_missing[-returns.calendar.periods(MONTH) :].all(axis=0)] = np.nan
        return np.asfortranarray(table[~np.isnan(table).all(axis=1)])

    def bars(self, span: Span | None) -> Bars | None:
        return None

    def earlier(self, years: float, day: int | None) -> "MarketPast":
        assert day is not None
        return replace(self, known=day)


class WindowSource:
    """One universe on one date through one window spec. Strategies that share it share its screen and its moments."""

    def __init__(
        self,
        job: Job,
        formation: Formation,
        top: int | None,
        window_spec: WindowSpec,
        sources: "WindowSources | None" = None,
    ) -> None:
        self._job, self._formation, self.top, self.window_spec = job, formation, top, window_spec
        self._sources = sources or WindowSources(job, [formation])
        self._returns = job.market.returns[window_spec.frequency]
        self.assets = formation.held(top)
        self.periods = window_periods(job, formation, top, window_spec)

    def seen_by(self, strategy: Strategy) -> tuple[Window, Screen]:
        if strategy.estimator.ignores_risk:
            return self.whole, Screen.everything(len(self.assets))
        return self._screened

    @property
    def past(self) -> MarketPast:
        ends, start = self._returns.calendar.ends, self.periods.start
        opens = ends[start - 1] if start else ends[0] - round(366 / self._returns.calendar.per_year) - 1
        return MarketPast(self._job.market, self.assets, int(opens), self._formation.stop.known)

    @property
    def attributes(self) -> dict[str, np.ndarray]:
        known = self._job.market.attributes.known_on(self._formation.stop.known, self.assets)
        return known | {"mcap": self._formation.caps[self._formation.among(self.top)].copy()}

    @lazy
    def _unbroken(self) -> Floats | None:
        """Excess returns, if none is missing."""
        return self._returns.excess.whole(self.assets, self.periods)

    @lazy
    def _excess(self) -> Floats:
        return self._returns.excess.block(self.assets, self.periods.start, self.periods.stop)

    @lazy
    def whole(self) -> Window:
        """Before any screen. Estimators get copies, so that no view leads to a later date."""
        job, returns, calendar = self._job, self._returns, self._returns.calendar
        excess, names = self._unbroken, job.market.names[self.assets]
        factors = returns.factors[self.periods.start : self.periods.stop].copy()
        if excess is None:
            is_kept = np.isfinite(self._excess).mean(axis=1) >= LEAST_KNOWN
            if (is_short := np.isfinite(self._excess[is_kept]).sum(axis=0) < LEAST_PERIODS).any():
                short = first_few(names[is_short], int(is_short.sum()), 3)
                raise EstimationError(f"{short} have almost no {self.window_spec.frequency} returns in its window")
            excess, factors = np.asfortranarray(completed(self._excess[is_kept])), factors[is_kept]
        date = self._formation.date
        if (self.window_spec.frequency == "monthly") != (job.timing.ledger == "monthly"):
            by_month = self.window_spec.frequency == "monthly"
            ends = calendar.ends[self.periods.stop - 1] if by_month else self._formation.stop.day
            date = calendar.name(ends)
        return Window(
            returns=excess,
            factors=factors if returns.factor_names else None,
            factor_names=returns.factor_names,
            assets=names,
            date=date,
            seed=job.settings.seed,
            frequency=self.window_spec.frequency,
            per_year=calendar.per_year,
            holding=job.settings.rebalance,
            attributes=self.attributes if job.reads_attributes else {},
            device=job.settings.device,
            past=self.past,
        )

    @lazy
    def _screened(self) -> tuple[Window, Screen]:
        gappy = self._excess if self._unbroken is None else None
        screen = self._sources.screener.screen(self.whole, self.window_spec, self.assets, self.periods, gappy)
        window = screened(self.whole, screen)
        return (self._sources.after_the_last(self, window, screen) if gappy is None else window), screen


class _Seen(NamedTuple):
    window: Window
    assets: Ints  # -1 for a group of near-copies
    periods: range


def rolls(job: Job, window_spec: WindowSpec) -> bool:
    """Whether moments are updated from window to window, which pays where they are most of the work."""
    is_large = (
        job.universe.largest <= window_spec.periods and job.universe.largest * window_spec.periods >= _ROLLING_CELLS
    )
    return is_large and not window_spec.expands and job.is_cheap(window_spec)


class WindowSources:
    """The views of some formations, each made once, and what successive ones have in common."""

    def __init__(self, job: Job, formations: list[Formation]) -> None:
        self._job = job
        self._is_held = np.zeros(len(job.market.names), bool)
        for formation in formations:
            self._is_held[formation.assets] = True
        self._made: dict[tuple[int, int | None, WindowSpec], WindowSource] = {}
        self.screener = Screener(job, self._is_held)
        self._rolling = {window_spec for window_spec in job.timing.window_specs if rolls(job, window_spec)}
        self._last: dict[tuple[int | None, WindowSpec], _Seen] = {}

    def get(self, formation: int, top: int | None, window_spec: WindowSpec) -> WindowSource:
        key = formation, top, window_spec
        if key not in self._made:
            self._made[key] = WindowSource(self._job, self._job.universe.formations[formation], top, window_spec, self)
        return self._made[key]

    def forget(self, formation: int) -> None:
        self._made = {key: source for key, source in self._made.items() if key[0] != formation}

    def after_the_last(self, source: WindowSource, window: Window, screen: Screen) -> Window:
        """The view's screened window, linked to the one before it where moments are updated."""
        if source.window_spec not in self._rolling:
            return window
        seen = _Seen(window, np.where(screen.copies == 1, source.assets[screen.shown], -1), source.periods)
        last, self._last[source.top, source.window_spec] = self._last.get((source.top, source.window_spec)), seen
        if last is None or len(last.periods) != len(seen.periods) or seen.periods.start not in last.periods:
            return seen.window
        columns = np.full(len(self._is_held) + 1, -1)
        columns[last.assets] = np.arange(len(last.assets))
        columns[-1] = -1
        shift = seen.periods.start - last.periods.start
        return seen.window.changed(before=Before(last.window.returns, last.window.memo, shift, columns[seen.assets]))


def window_sources(job: Job, places: list[Place]) -> WindowSources:
    return WindowSources(job, [job.universe.formations[index] for index in {formation for formation, _ in places}])
