"""The cap-weighted portfolio."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError, first_few
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("vw", citation="Sharpe (1964)", needs="caps", gives="weights", ignores_risk=True, low_rank=True)
def cap_weights(window: Window) -> Floats:
    """Weights in proportion to the latest known market caps."""
    caps = np.asarray(window.attributes["mcap"], float)
    is_unknown = ~(caps > 0)
    if is_unknown.any():
        names = first_few(window.assets[is_unknown], int(is_unknown.sum()), 3)
        raise EstimationError(f"there is no market cap for {names}. Import caps that cover them, or use --top")
    return caps / caps.sum()
