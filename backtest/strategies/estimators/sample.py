from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Dense
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("sample", citation="Markowitz (1952)")
def sample(window: Window) -> Dense:
    """The sample covariance. It needs more months than assets."""
    months, assets = window.returns.shape
    if assets >= months:
        raise EstimationError(
            "the sample covariance is singular unless there are more months than assets. "
            "Use a smaller --top, a longer --window, or lw"
        )
    centred = window.centred
    return Dense(centred.T @ centred / (months - 1))
