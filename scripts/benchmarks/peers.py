"""Other libraries' walk-forwards. As a script: python peers.py RETURNS.parquet runs PyPortfolioOpt's."""

import sys
from typing import Any

import numpy as np
import pandas as pd

WINDOW = 120


def walk_forward(returns: pd.DataFrame, weights_of: Any) -> float:
    """The annual SD of a rolling portfolio."""
    values = returns.to_numpy()
    earned = [weights_of(returns.iloc[end - WINDOW : end]) @ values[end] for end in range(WINDOW, len(returns))]
    return float(np.std(earned, ddof=1) * np.sqrt(12))


def gmv(covariance: Any) -> Any:
    direction = np.linalg.solve(covariance, np.ones(len(covariance)))
    return direction / direction.sum()


def pyportfolioopt(returns: pd.DataFrame, long_only: bool = False) -> float:
    from pypfopt import CovarianceShrinkage, EfficientFrontier

    def weights_of(window: pd.DataFrame) -> Any:
        covariance = CovarianceShrinkage(window, returns_data=True, frequency=12).ledoit_wolf()
        frontier = EfficientFrontier(None, covariance, weight_bounds=(0, 1) if long_only else (None, None))
        frontier.min_volatility()
        return frontier.weights

    return walk_forward(returns, weights_of)


def skfolio(returns: pd.DataFrame, long_only: bool = False, jobs: int = 1) -> float:
    from skfolio.model_selection import WalkForward, cross_val_predict
    from skfolio.moments import LedoitWolf
    from skfolio.optimization import MeanRisk
    from skfolio.prior import EmpiricalPrior

    prior = EmpiricalPrior(covariance_estimator=LedoitWolf())
    model = MeanRisk(prior_estimator=prior, min_weights=0 if long_only else None, max_weights=None)
    earned = cross_val_predict(model, returns, cv=WalkForward(test_size=1, train_size=WINDOW), n_jobs=jobs).returns
    return float(np.std(earned, ddof=1) * np.sqrt(12))


def scikit_learn(returns: pd.DataFrame) -> float:
    from sklearn.covariance import ledoit_wolf

    return walk_forward(returns, lambda window: gmv(ledoit_wolf(window.to_numpy())[0]))


if __name__ == "__main__":
    print(pyportfolioopt(pd.read_parquet(sys.argv[1])))
