"""Each estimator's forecast of the risk of portfolios that the user gives.

The estimator is run on a window of exactly the assets held, so holdings outside the universe are covered.
"""

from contextlib import suppress
from dataclasses import replace

from backtest.engine.forecasts.forecasts import FAILURES, Forecast, holdings_key, make_forecast
from backtest.engine.forecasts.windows import window_makers
from backtest.engine.job import Book, Job, Place
from backtest.engine.market.universe import Formation


def forecasts_of_holdings(jobs: list[Job], source: Place) -> dict[bytes, Forecast]:
    """By `holdings_key`, for the date and strategy of a place in the forecasting job. A failure gives none."""
    day = jobs[0].forecasting.universe.formations[source.formation].stop.day
    held = {holdings_key(one): (job, one) for job in jobs for one, _ in job.given_on(day) if len(one.assets)}
    forecasts = {}
    for key, (job, formation) in held.items():
        with suppress(*FAILURES):
            forecasts[key] = _forecast(job.forecasting, formation, source.book.strategy)
    return forecasts


def _forecast(job: Job, formation: Formation, strategy: int) -> Forecast:
    own = replace(job, universe=replace(job.universe, formations=[formation]))
    place = Place(0, Book(strategy, None))
    return make_forecast(own, window_makers(own, [place]), place, None)
