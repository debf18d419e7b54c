"""Cut the market into the windows that estimators see."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import EstimationError, first_few
from backtest.core.factor_names import RISK_FREE
from backtest.core.lazy import lazy
from backtest.core.time.calendar import Calendar
from backtest.core.time.spans import MONTH, Frequency, Span
from backtest.engine.forecasts.screening import Screener
from backtest.engine.job import Job, Place
from backtest.engine.market.returns import Market
from backtest.engine.market.series import ReturnSeries
from backtest.engine.market.timing import LEAST_PERIODS, WindowSpec
from backtest.engine.market.universe import Formation
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.completion import LEAST_KNOWN, completed
from backtest.strategies.past import Bars
from backtest.strategies.screens.applying import screened
from backtest.strategies.screens.screen import Screen
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

_ROLLING_CELLS = 1e5  # in a window: with fewer, a fresh Gram matrix costs less than keeping track of the last one
_DAYS_A_LEAP_YEAR = 366


def window_periods(job: Job, formation: Formation, top: int | None, window_spec: WindowSpec) -> range:
    """An expanding window reaches back over all the periods that the assets have in common."""
    series = job.market.returns[window_spec.frequency].total
    stop = formation.stop.periods_over(series.calendar)
    if not window_spec.expands:
        return range(max(stop - window_spec.periods, 0), stop)
    assets = formation.held(top)
    start = int(series.first[assets].max())
    if window_spec.frequency == "monthly":  # a missing month ends a history, and a missing day does not
        gaps = np.flatnonzero(np.isnan(series.block(assets, start, stop)).any(axis=1))
        start += int(gaps[-1]) + 1 if len(gaps) else 0
    return range(max(min(start, stop - window_spec.periods), 0), stop)


def periods_between(calendar: Calendar, after: int, through: int) -> range:
    """Those that begin after the close of one day, and by the close of another."""
    return range(int(calendar.ends.searchsorted(after)) + 1, int(calendar.ends.searchsorted(through)) + 1)


def later_periods(job: Job, formation: Formation, frequency: Frequency) -> range:
    """Those that begin while the portfolio is held and end within the run. Only scores and the ledger read them."""
    calendar = job.timing.calendars[frequency]
    held = periods_between(calendar, formation.stop.day, formation.until.day)
    stop = min(held.stop, job.universe.stops[-1].periods_over(calendar))
    return range(min(held.start, stop), stop)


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
        start = calendar.ended_by(self.opens) if span is None else max(stop - calendar.periods(span), 0)
        return range(start, stop)

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        return self._known(frequency, span)[0]

    def _known(self, frequency: Frequency, span: Span | None) -> tuple[Floats, Flags | slice]:
        """The returns of the periods in which any asset has one, and which periods those are."""
        returns = self.market.returns[frequency]
        periods = self.periods(frequency, span)
        table = returns.total.block(self.assets, periods.start, periods.stop).astype(float, copy=False)
        is_missing = np.isnan(table)
        if not is_missing.any():
            return table, slice(None)
        # Returns that stopped a month ago or more would be taken for the latest.
        table[:, is_missing[-returns.calendar.periods(MONTH) :].all(axis=0)] = np.nan
        is_kept = ~np.isnan(table).all(axis=1)
        if is_kept.all():
            return table, slice(None)
        return np.asfortranarray(table[is_kept]), is_kept

    def bars(self, span: Span | None) -> Bars | None:
        if self.market.bars is None:
            return None
        periods = self.periods("daily", span)
        returns, kept = self._known("daily", span)
        has_return = ~np.isnan(returns)

        def table_of(series: ReturnSeries) -> Floats:
            table = series.block(self.assets, periods.start, periods.stop)[kept].astype(float, order="F")
            table[~has_return] = np.nan
            return table

        return Bars(**{name: table_of(self.market.bars[name]) for name in Bars._fields})

    def earlier(self, years: float, day: int | None) -> "MarketPast":
        assert day is not None
        return replace(self, known=day)


class WindowMaker:
    """Makes the window of one universe, date and window spec. Strategies that share it share its screen and moments."""

    def __init__(
        self,
        job: Job,
        formation: Formation,
        top: int | None,
        window_spec: WindowSpec,
        makers: "WindowMakers | None" = None,
    ) -> None:
        self._job = job
        self._formation = formation
        self._makers = makers
        self._returns = job.market.returns[window_spec.frequency]
        self.top = top
        self.window_spec = window_spec
        self.assets = formation.held(top)
        self.periods = window_periods(job, formation, top, window_spec)

    def seen_by(self, strategy: Strategy) -> tuple[Window, Screen]:
        """The window that the strategy is given, and the screen that it came through."""
        if "factors" in strategy.inputs:
            self._check_known(self._returns.factors, "a factor")
        if strategy.estimator.ignores_risk:
            window = self._without_returns() if strategy.estimator.is_built_in else self.whole
            return window, Screen.everything(len(self.assets))
        return self._screened

    def _without_returns(self) -> Window:
        """The assets and their attributes, with no rows."""
        job = self._job
        return Window(
            returns=np.zeros((0, len(self.assets))),
            assets=job.market.names[self.assets],
            frequency=self.window_spec.frequency,
            per_year=self._returns.calendar.per_year,
            attributes=self.attributes if job.reads_attributes else {},
        )

    def _check_known(self, values: Floats, name: str) -> None:
        """A run is refused beforehand for this. A combination's member is left out on the date."""
        if np.isnan(values[self.periods.start : self.periods.stop]).any():
            raise EstimationError(f"{name} is missing in its window")

    @property
    def past(self) -> MarketPast:
        calendar = self._returns.calendar
        if self.periods.start:
            opens = calendar.ends[self.periods.start - 1]
        else:
            opens = calendar.ends[0] - round(_DAYS_A_LEAP_YEAR / calendar.per_year) - 1
        return MarketPast(self._job.market, self.assets, int(opens), self._formation.stop.known)

    @property
    def attributes(self) -> dict[str, np.ndarray]:
        """(J,) values by name."""
        known = self._job.market.attributes_at(self._formation.stop, self.assets)
        return known | {"mcap": self._formation.caps[self._formation.among(self.top)].copy()}

    @lazy
    def _excess(self) -> Floats:
        """(n, J), NaN where missing."""
        return self._returns.excess.block(self.assets, self.periods.start, self.periods.stop)

    @lazy
    def has_gap(self) -> Flags:
        """(J,): whether any of the asset's returns is missing, and so completed."""
        series = self._returns.total
        has_gap = (series.first[self.assets] > self.periods.start) | (series.end[self.assets] < self.periods.stop)
        may_have = np.flatnonzero(series.has_gaps[self.assets] & ~has_gap)
        if len(may_have):
            has_gap[may_have] = np.isnan(self._excess[:, may_have]).any(axis=0)
        return has_gap

    @lazy
    def _kept_rows(self) -> Flags | slice:
        """The periods in which enough assets have returns to complete the rest."""
        without_gap = len(self.assets) - np.count_nonzero(self.has_gap)
        if without_gap / len(self.assets) >= LEAST_KNOWN:
            return slice(None)
        return np.isfinite(self._excess).mean(axis=1) >= LEAST_KNOWN

    @lazy
    def whole(self) -> Window:
        """Before any screen. Estimators get copies, so that no view leads to a later date."""
        job = self._job
        returns = self._returns
        if len(self.periods) < self.window_spec.periods:
            raise EstimationError(f"the store has only {returns.calendar.count(len(self.periods))} by then")
        self._check_known(returns.rf, RISK_FREE)
        own = slice(self.periods.start, self.periods.stop)
        return Window(
            returns=self._completed(),
            factors=returns.factors[own][self._kept_rows].copy() if returns.factor_names else None,
            factor_names=returns.factor_names,
            assets=job.market.names[self.assets],
            date=self._date(),
            seed=job.settings.seed,
            frequency=self.window_spec.frequency,
            per_year=returns.calendar.per_year,
            holding=job.settings.rebalance,
            attributes=self.attributes if job.reads_attributes else {},
            device=job.settings.device,
            past=self.past,
            ends=returns.calendar.ends[own][self._kept_rows].copy(),
        )

    def _completed(self) -> Floats:
        if not self.has_gap.any():
            return self._excess
        excess = self._excess[self._kept_rows]
        gappy = np.flatnonzero(self.has_gap)
        too_short = gappy[np.isfinite(excess[:, gappy]).sum(axis=0) < LEAST_PERIODS]
        if len(too_short):
            names = first_few(self._job.market.names[self.assets[too_short]], len(too_short), 3)
            raise EstimationError(f"{names} have almost no {self.window_spec.frequency} returns in its window")
        return np.asfortranarray(completed(excess))

    def _date(self) -> str:
        """A window of months is dated by its last month, and any other by the day of the trade."""
        calendar = self._returns.calendar
        if self.window_spec.frequency == "monthly":
            return calendar.name(calendar.ends[self.periods.stop - 1])
        return calendar.name(self._formation.stop.day)

    @lazy
    def _screened(self) -> tuple[Window, Screen]:
        makers = self._makers or WindowMakers(self._job, [self._formation])
        screen = makers.screener.screen(
            self.whole, self.window_spec, self.assets, self.periods, self._excess, self.has_gap
        )
        window = screened(self.whole, screen)
        makers.link(self, window, screen)
        return window, screen


class _Seen(NamedTuple):
    window: Window
    assets: Ints  # of the market, or -1 for a column that is not one asset's own returns
    periods: range


def rolls(job: Job, window_spec: WindowSpec) -> bool:
    """Whether moments are updated from window to window, which pays where they are most of the work."""
    assets = job.universe.largest
    if window_spec.expands or assets > window_spec.periods or assets * window_spec.periods < _ROLLING_CELLS:
        return False
    seers = [one for one, own in zip(job.strategies, job.timing.window_specs, strict=True) if own == window_spec]
    return all(one.fit or (one.estimator.low_rank and one.estimator.is_built_in) for one in seers)


class WindowMakers:
    """The windows of some formations, each made once, and what successive ones have in common."""

    def __init__(self, job: Job, formations: list[Formation]) -> None:
        self._job = job
        is_held = np.zeros(len(job.market.names), bool)
        for formation in formations:
            is_held[formation.assets] = True
        self.screener = Screener(job, is_held)
        self._made: dict[tuple[int, int | None, WindowSpec], WindowMaker] = {}
        self._rolling = {window_spec for window_spec in job.timing.window_specs if rolls(job, window_spec)}
        self._last: dict[tuple[int | None, WindowSpec], _Seen] = {}

    def of(self, place: Place) -> WindowMaker:
        window_spec = self._job.timing.window_specs[place.book.strategy]
        key = place.formation, place.book.top, window_spec
        if key not in self._made:
            formation = self._job.universe.formations[place.formation]
            self._made[key] = WindowMaker(self._job, formation, place.book.top, window_spec, self)
        return self._made[key]

    def forget(self, formation: int) -> None:
        self._made = {key: maker for key, maker in self._made.items() if key[0] != formation}

    def link(self, maker: WindowMaker, window: Window, screen: Screen) -> None:
        """Let the maker's screened window update its moments from those of the window before it."""
        if maker.window_spec not in self._rolling or len(window.returns) != len(maker.periods):
            return
        is_own = ~maker.has_gap
        is_own[list(screen.failed_bids)] = False
        is_own = is_own[screen.shown] & (screen.copies == 1)
        seen = _Seen(window, np.where(is_own, maker.assets[screen.shown], -1), maker.periods)
        last = self._last.get((maker.top, maker.window_spec))
        self._last[maker.top, maker.window_spec] = seen
        if last is None or seen.periods.start not in last.periods:
            return
        column_of = np.full(len(self._job.market.names), -1)
        was_own = np.flatnonzero(last.assets >= 0)
        column_of[last.assets[was_own]] = was_own
        columns = np.where(is_own, column_of[seen.assets], -1)
        moments.follow(window, last.window, seen.periods.start - last.periods.start, columns)


def window_makers(job: Job, places: list[Place]) -> WindowMakers:
    """The makers of the windows at those places."""
    return WindowMakers(job, [job.universe.formations[index] for index in {place.formation for place in places}])
