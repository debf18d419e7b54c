"""Names for saved work, made from the data that each window reads. Later data leaves earlier names unchanged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Ints
from backtest.core.digests import digest
from backtest.core.time.spans import Frequency
from backtest.engine.forecasts.fitting import fit_identity, is_examined
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.forecasts.windows import WindowSource, later_periods
from backtest.engine.job import Book, Job, Place
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market.universe import Formation
from backtest.engine.settings import Settings
from backtest.strategies.screens.takeovers import LOOKBACK
from backtest.strategies.strategy import Strategy


class Keys:
    """`decisions` has a key for every place, and `fits` one for each that has per-asset fits."""

    def __init__(self, job: Job, earnings: Earnings) -> None:
        self._job, self._earnings = job, earnings
        self._checksums = {name: one.total.running_checksums() for name, one in job.market.returns.items()}
        self.decisions: dict[Place, str] = {}
        self.fits: dict[Place, str] = {}
        settings = job.settings
        self._screens = digest(settings.max_correlation, settings.keep_cash, settings.rebalance, job.market.has_rf)
        self._strategies = [digest(one.fingerprint, *_chance(one, settings)) for one in job.strategies]
        self._rule = digest(job.rule)
        for index, formation in enumerate(job.universe.formations):
            for top in settings.sizes:
                self._add(index, formation, top)

    def _add(self, index: int, formation: Formation, top: int | None) -> None:
        job = self._job
        facts = facts_of(job, formation, top)
        portfolio = [self._rule, *map(_content, [*facts.values.values(), facts.costs])]
        if job.settings.score:
            portfolio.append(self._later(formation, top, job.timing.window_spec.frequency, with_factors=False))
        path = self._path(index, top) if job.rule.trade_penalty and index else None
        names = digest(self._screens, formation.stop.day, "\0".join(facts.assets))
        sources = {
            window_spec: WindowSource(job, formation, top, window_spec)
            for window_spec in dict.fromkeys(job.timing.window_specs)
        }
        windows = {window_spec: digest(names, *self._window(source)) for window_spec, source in sources.items()}
        for number, (strategy, window_spec) in enumerate(zip(job.strategies, job.timing.window_specs, strict=True)):
            book = Book(number, top)
            seen = [windows[window_spec], *self._declared(number, sources[window_spec])]
            if is_examined(job, book):
                seen.append(self._later(formation, top, window_spec.frequency, with_factors=True))
            if strategy.fit:
                fit = fit_identity(job, number), _chance(strategy, job.settings)
                self.fits[index, book] = digest("fit", fit, *seen)
            before = path and (path, self.decisions[index - 1, book])
            self.decisions[index, book] = digest(self._strategies[number], before, *seen, *portfolio)

    def _window(self, source: WindowSource) -> list[object]:
        frequency, periods = source.window_spec.frequency, source.periods
        longer = source.past.periods(frequency, LOOKBACK)  # the screen for takeovers looks this far back
        read = range(min(periods.start, longer.start), periods.stop)
        returns = self._job.market.returns[frequency]
        rf = returns.rf[periods.start : periods.stop]
        return [frequency, returns.calendar.per_year, rf.tobytes(), self._returns(frequency, source.assets, read)]

    def _declared(self, number: int, source: WindowSource) -> list[object]:
        """The inputs that only some strategies get."""
        strategy, past, parts = self._job.strategies[number], source.past, list[object]()
        if "factors" in strategy.inputs:
            returns = self._job.market.returns[source.window_spec.frequency]
            parts += [returns.factor_names, returns.factors[source.periods.start : source.periods.stop].tobytes()]
        if strategy.reads_history:
            for frequency in (
                self._job.market.returns if strategy.reads_every_frequency else [source.window_spec.frequency]
            ):
                own, longest = past.periods(frequency, None), past.periods(frequency, strategy.estimator.history)
                read = range(min(own.start, longest.start), own.stop)
                parts += [frequency, self._returns(frequency, source.assets, read)]
        if strategy.reads_attributes:
            attributes = source.attributes
            parts += [list(attributes), *map(_content, attributes.values())]
        return parts

    def _later(self, formation: Formation, top: int | None, frequency: Frequency, with_factors: bool) -> str:
        periods, returns = later_periods(self._job, formation, frequency), self._job.market.returns[frequency]
        span = slice(periods.start, periods.stop)
        factors = returns.factors[span].tobytes() if with_factors else None
        return digest(
            frequency, returns.rf[span].tobytes(), factors, self._returns(frequency, formation.held(top), periods)
        )

    def _path(self, index: int, top: int | None) -> str:
        """What turned the previous portfolio into the holdings that a cost-aware rule trades from."""
        job, before = self._job, self._job.universe.formations[index - 1]
        start, stop, assets = before.stop.elapsed, before.until.elapsed, before.held(top)
        rf = job.market.returns[job.timing.ledger].rf[start:stop]
        ended = np.minimum(self._earnings.delisting_days[assets], before.until.known + 1)
        returns = self._earnings.between(assets, start, stop)
        return digest(job.settings.accounting, rf.tobytes(), returns.tobytes(), ended.tobytes())

    def _returns(self, frequency: Frequency, assets: Ints, periods: range) -> bytes:
        series = self._job.market.returns[frequency].total
        sums = series.sums_between(self._checksums[frequency], assets, periods.start, periods.stop)
        return sums.tobytes() + series.calendar.ends[periods.start : periods.stop].tobytes()


def _content(values: NDArray[Any] | None) -> object:
    return None if values is None else values.tolist() if values.dtype == object else values.tobytes()


def _chance(strategy: Strategy, settings: Settings) -> tuple[object, object]:
    """The run's seed and device, where the strategy may depend on them."""
    takes_seed = strategy.seed is None and (strategy.fit or not strategy.estimator.is_built_in)
    return (
        settings.seed if takes_seed else None,
        settings.device if strategy.fit or "device" in strategy.inputs else None,
    )
