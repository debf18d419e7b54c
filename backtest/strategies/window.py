"""What an estimator may see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from backtest.arrays import Floats


@dataclass(frozen=True)
class Window:
    """The past, read-only, with n months and J assets sorted by identifier.

    Attributes:
        returns: (n, J) monthly returns in excess of RF, oldest first, with no gaps.
        factors: (n, K) factor returns, or None if there are none.
        assets: (J,) identifiers.
        date: the window's last month, as 'YYYY-MM'.
        seed: the run's seed.
        fitted: (n, J) fitted values, for an estimator registered with a per-asset `fit`.
    """

    returns: Floats
    factors: Floats | None = None
    assets: Floats = field(default_factory=lambda: np.zeros(0, str))
    date: str = ""
    seed: int = 0
    fitted: Floats | None = None
    load_daily: Callable[[], Floats] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for array in (self.returns, self.factors, self.assets, self.fitted):
            if array is not None:
                array.flags.writeable = False

    @cached_property
    def daily(self) -> Floats | None:
        """(days, J) daily total returns of the same months, NaN where missing, or None if there are none."""
        if self.load_daily is None:
            return None
        daily = self.load_daily()
        daily.flags.writeable = False
        return daily

    @property
    def centred(self) -> Floats:
        """Returns less each asset's mean."""
        return self.returns - self.returns.mean(axis=0)
