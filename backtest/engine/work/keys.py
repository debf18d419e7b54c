"""Names for saved work, made from the data that each window reads. Later data leaves earlier names unchanged."""

from functools import cache
from typing import Any

from numpy.typing import NDArray

from backtest.core.arrays import Floats, Ints
from backtest.core.digests import digest
from backtest.core.time.spans import Frequency
from backtest.engine.forecasts.fitting import fit_identity, is_examined
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.forecasts.windows import WindowMaker, later_periods
from backtest.engine.job import Book, Job, Place
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market.universe import Formation
from backtest.engine.settings import Settings
from backtest.engine.work.track_record import MonthsBehind, PastMonth, record_returns
from backtest.strategies.screens.takeovers import LOOKBACK
from backtest.strategies.strategy import Strategy

_KEYED_BY_STRATEGY = ("factors", "seed", "device")  # only in the keys of the strategies that read them


class ForecastKeys:
    """Of a job without combinations: `forecasts` has a key for every place, and `fits` for each with per-asset fits.

    Options that shape the universe or the window count through the data that they select.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self._checksums = {name: one.total.running_checksums() for name, one in job.market.returns.items()}
        self._bars = [(series, series.running_checksums()) for series in (job.market.bars or {}).values()]
        options = job.settings.affecting("forecast", "inputs")
        for_all = {name: value for name, value in options.items() if name not in _KEYED_BY_STRATEGY}
        self._options = digest(for_all, job.market.has_rf)
        self._strategies = [digest(one.fingerprint, *_seed_and_device(one, job.settings)) for one in job.strategies]
        self.forecasts: dict[Place, str] = {}
        self.fits: dict[Place, str] = {}
        for index in range(len(job.universe.formations)):
            for top in job.settings.sizes:
                self._add(index, top)

    def member(self, place: Place) -> str:
        """Of what a combination keeps of that forecast, which is scaled to the run's frequency."""
        return digest("member", self.forecasts[place], self.job.timing.of_run.per_year)

    def _add(self, index: int, top: int | None) -> None:
        job = self.job
        formation = job.universe.formations[index]
        for number, seen in enumerate(self._seen(formation, top)):
            place = Place(index, Book(number, top))
            strategy = job.strategies[number]
            if is_examined(job, place.book):
                seen.append(self.later(formation, top, job.timing.window_specs[number].frequency, with_factors=True))
            if strategy.fit:
                seed_and_device = _seed_and_device(strategy, job.settings)
                self.fits[place] = digest("fit", fit_identity(job, number), seed_and_device, *seen)
            self.forecasts[place] = digest(self._strategies[number], *seen)

    def of_holdings(self, formation: Formation, weights: Floats) -> list[str]:
        """For each strategy, of what it reads to forecast the risk of a given portfolio."""
        if not len(formation.assets):
            return [""] * len(self._strategies)
        return [digest(weights.tobytes(), *seen) for seen in self._seen(formation, None)]

    def _seen(self, formation: Formation, top: int | None) -> list[list[object]]:
        """For each strategy, parts that change with anything that it reads."""
        job = self.job
        names = digest(self._options, formation.stop.day, "\0".join(job.market.names[formation.held(top)]))
        makers = {one: WindowMaker(job, formation, top, one) for one in dict.fromkeys(job.timing.window_specs)}
        windows = {window_spec: digest(names, *self._window(maker)) for window_spec, maker in makers.items()}
        return [
            [windows[window_spec], *self._declared(number, makers[window_spec])]
            for number, window_spec in enumerate(job.timing.window_specs)
        ]

    def _window(self, maker: WindowMaker) -> list[object]:
        frequency = maker.window_spec.frequency
        periods = maker.periods
        longer = maker.past.periods(frequency, LOOKBACK)  # the screen for takeovers looks this far back
        read = range(min(periods.start, longer.start), periods.stop)
        returns = self.job.market.returns[frequency]
        rf = returns.rf[periods.start : periods.stop]
        return [frequency, returns.calendar.per_year, rf.tobytes(), self.returns(frequency, maker.assets, read)]

    def _declared(self, number: int, maker: WindowMaker) -> list[object]:
        """The inputs that only some strategies get."""
        job = self.job
        strategy = job.strategies[number]
        past = maker.past
        parts: list[object] = []
        if "factors" in strategy.inputs:
            returns = job.market.returns[maker.window_spec.frequency]
            parts += [returns.factor_names, returns.factors[maker.periods.start : maker.periods.stop].tobytes()]
        for frequency in job.frequencies_read(number) if strategy.reads_history else ():
            own = past.periods(frequency, None)
            longest = past.periods(frequency, strategy.estimator.history)
            read = range(min(own.start, longest.start), own.stop)
            parts += [frequency, self.returns(frequency, maker.assets, read)]
            if frequency == "daily" and "bars" in strategy.inputs:
                for series, checksums in self._bars:
                    parts.append(series.sums_between(checksums, maker.assets, read.start, read.stop).tobytes())
        if strategy.reads_attributes:
            attributes = maker.attributes
            parts += [list(attributes), *map(_content, attributes.values())]
        return parts

    def later(self, formation: Formation, top: int | None, frequency: Frequency, with_factors: bool) -> str:
        """Of what the formation's assets went on to earn."""
        periods = later_periods(self.job, formation, frequency)
        returns = self.job.market.returns[frequency]
        span = slice(periods.start, periods.stop)
        factors = returns.factors[span].tobytes() if with_factors else None
        earned = self.returns(frequency, formation.held(top), periods)
        return digest(frequency, returns.rf[span].tobytes(), factors, earned)

    def returns(self, frequency: Frequency, assets: Ints, periods: range) -> bytes:
        """Changes with any of those total returns, or its date."""
        series = self.job.market.returns[frequency].total
        sums = series.sums_between(self._checksums[frequency], assets, periods.start, periods.stop)
        return sums.tobytes() + series.calendar.ends[periods.start : periods.stop].tobytes()


def portfolio_keys(job: Job, earnings: Earnings, forecast_keys: ForecastKeys) -> dict[Place, str]:
    """A key for the decision at each of the job's places."""
    options = job.settings.affecting("portfolio")
    # Costs shape a portfolio only through the rule and its facts.
    rule = digest(job.rule, [options[name] for name in Settings.names_affecting_only("portfolio")])
    months = MonthsBehind(job)

    @cache
    def of_month(month: PastMonth, book: Book) -> str:
        returns = record_returns(job, book)
        assets = job.forecasting.universe.formations[month.places[0].formation].held(book.top)
        earned = forecast_keys.returns(returns.calendar.frequency, assets, month.periods)
        rf = returns.rf[month.periods.start : month.periods.stop]
        return digest([forecast_keys.forecasts[place] for place in month.places], earned, rf.tobytes())

    # Another job's market may lack the assets of this one's given portfolios.
    is_foreign = job.scores_given and forecast_keys.job is not job.forecasting
    own_keys = ForecastKeys(job.forecasting) if is_foreign else forecast_keys
    keys: dict[Place, str] = {}
    for index, formation in enumerate(job.universe.formations):
        given = [own_keys.of_holdings(*one) for one in job.given_on(formation.stop.day)]
        for top in job.settings.sizes:
            facts = facts_of(job, formation, top)
            portfolio = [rule, *facts.content()]
            if job.settings.score:
                frequency = job.timing.window_spec.frequency
                portfolio.append(forecast_keys.later(formation, top, frequency, with_factors=False))
            path = _path(job, earnings, index, top) if job.rule.depends_on_path and index else None
            for number, strategy in enumerate(job.strategies):
                place = Place(index, Book(number, top))
                sources = job.sources_of(place)
                forecast = [forecast_keys.forecasts[source] for source in sources]
                forecast += [one[source.book.strategy] for one in given for source in sources]
                if strategy.is_combination:
                    forecast += [strategy.fingerprint, *(of_month(month, place.book) for month in months.behind(place))]
                before = None if path is None else (path, keys[Place(index - 1, place.book)])
                keys[place] = digest(forecast, before, *portfolio)
    return keys


def _path(job: Job, earnings: Earnings, index: int, top: int | None) -> str:
    """What turned the previous portfolio into the holdings that a rule trades from."""
    before = job.universe.formations[index - 1]
    rf = job.market.returns[job.timing.ledger].rf[before.stop.elapsed : before.until.elapsed]
    earned = earnings.content_between(before.held(top), before.stop, before.until)
    return digest(job.settings.affecting("accounting"), rf.tobytes(), *earned)


def _content(values: NDArray[Any]) -> object:
    return values.tolist() if values.dtype == object else values.tobytes()


def _seed_and_device(strategy: Strategy, settings: Settings) -> tuple[object, object]:
    """The run's, each None unless the strategy may depend on it."""
    takes_seed = strategy.seed is None and (strategy.fit or not strategy.estimator.is_built_in)
    takes_device = strategy.fit or "device" in strategy.inputs
    return settings.seed if takes_seed else None, settings.device if takes_device else None
