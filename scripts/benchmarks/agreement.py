"""Whether two sides of a benchmark found the same portfolios."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from backtest import Result


def weights_by_date(result: Result, strategy: str) -> pd.DataFrame:
    own = result.weights[result.weights["strategy"] == strategy]
    return own.pivot(index="date", columns="asset", values="weight").fillna(0)


def gap_between(theirs: ArrayLike, ours: ArrayLike) -> float:
    """The length of the difference, over the length of ours."""
    return float(np.linalg.norm(np.subtract(theirs, ours)) / np.linalg.norm(ours))
