"""The paper's L1-based threshold, without a (J, J, n) array."""

from backtest.core.arrays import Floats
from backtest.strategies.numerics.kernels.compiled import REORDER, kernel


@kernel(REORDER)
def l1_threshold(sample: Floats, residuals: Floats, omega: float) -> None:
    """Zero s_jk, in place, where |s_jk| < omega mean_t |u_jt u_kt - s_jk|. `residuals` is (J, n)."""
    assets, periods = residuals.shape
    for j in range(assets):
        for k in range(j):
            entry = sample[j, k]
            deviation = 0.0
            for t in range(periods):
                deviation += abs(residuals[j, t] * residuals[k, t] - entry)
            if abs(entry) < omega * deviation / periods:
                sample[j, k] = sample[k, j] = 0.0
