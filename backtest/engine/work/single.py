"""The forecast of a job that has one date, one strategy and one size."""

from dataclasses import replace

from backtest.engine.forecasts.forecasts import FAILURES, Forecast, make_forecast
from backtest.engine.forecasts.windows import window_makers
from backtest.engine.job import Job
from backtest.engine.settings import Execution
from backtest.engine.work.dispatch import Dispatcher
from backtest.engine.work.purity import check_pure
from backtest.execution.checkpoint import Checkpoint
from backtest.execution.pool import one_thread
from backtest.strategies.networks.network import check_device


def forecast_on_only_date(job: Job, jobs: int | None = 1) -> Forecast:
    """What a backtest would forecast on that date. A combination's track record is made on `jobs` cores."""
    [place] = job.places
    check_device(job.settings.device)
    dispatcher = Dispatcher([job], Checkpoint(), Execution(jobs=jobs), progress=False)  # refuses what cannot fit
    makers = window_makers(job, [place])
    try:
        with one_thread():
            if not job.strategy_at(place).is_combination:
                check_pure(job, [place])
                return make_forecast(job, makers, place, None)
            for _ in dispatcher.run(dispatcher.orders_for([[place]], with_matrices=True)):
                pass
            return replace(dispatcher.track_record.forecast(place), returns=makers.of(place).whole.returns)
    except FAILURES as error:
        raise job.failure(place, error) from error
