"""Principal orthogonal complement thresholding."""

from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.repair import repaired
from backtest.strategies.numerics.thresholds import ThresholdRule, adaptive_threshold
from backtest.strategies.parameters import Between, Floor, NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

Count = Annotated[int, Between(0)]
_RANK_PER_FACTOR = 3  # at least, since IC1 falls without limit as the factors use up a small panel


def bai_ng_criterion(values: Floats, periods: int, assets: int, most: int) -> Floats:
    """(most + 1,) values of IC1, for 0 to `most` factors, from the descending eigenvalues of X'X / n."""
    unexplained = np.cumsum(values[::-1])[::-1][: most + 1]
    share = (periods + assets) / (periods * assets)
    return np.log(unexplained / assets) - np.arange(most + 1) * share * np.log(share)


@estimator("poet", citation="Fan, Liao and Mincheva (2013); Bai and Ng (2002)")
def poet(
    window: Window,
    *,
    k: Count | None = None,
    max_k: Count = 8,
    c: NonNegative = 0.5,
    rule: ThresholdRule = "soft",
    floor: Floor = 0.1,
) -> Factored:
    """Principal components plus a thresholded remainder. Without k, Bai and Ng's IC1 picks their number."""
    centred = moments.centred(window)
    periods, assets = centred.shape
    spectrum = moments.spectrum(window)
    values = spectrum.values[::-1] * (periods - 1) / periods
    if k is None:
        most = min(max_k, len(values) // _RANK_PER_FACTOR)
        k = int(bai_ng_criterion(values, periods, assets, most).argmin())
    elif k >= len(values):
        raise EstimationError(f"k={k} leaves no residual. Use at most {len(values) - 1}")
    largest = slice(-1, -1 - k, -1)  # the spectrum ascends
    components = np.ascontiguousarray(spectrum.basis.vectors(largest))
    rate = np.sqrt(np.log(assets) / periods) + (assets**-0.5 if k else 0)
    remainder = centred - centred @ components @ components.T
    residual = adaptive_threshold(remainder, c * rate, rule)
    return repaired(components * np.sqrt(values[:k]), residual, floor, None)
