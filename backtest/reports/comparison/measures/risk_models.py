"""How well each estimator forecast the risk of a portfolio that was given with `run --weights`."""

from typing import Any

import numpy as np
import pandas as pd

from backtest.core.score_names import STANDARDISED
from backtest.engine.record.metrics import annual_sd
from backtest.engine.record.run_record import size_of
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.periods import Period
from backtest.reports.statistics.coverage import clustering_p, coverage_p


def risk_model_rows(lineup: Lineup, period: Period) -> list[dict[str, Any]]:
    """One for each portfolio, size and estimator, on the forecasts that the period holds.

    They are at the run's own frequency, whatever the comparison's is.
    """
    forecasts = lineup.details.risk_forecasts
    if forecasts.empty:
        return []
    forecasts = forecasts[period.inside[forecasts["row"].to_numpy()]]
    rows = []
    for (portfolio, top, label), own in forecasts.groupby(["portfolio", "top", "strategy"], sort=False, dropna=False):
        info = lineup.infos[lineup.entrants[str(label)].run]
        names = {"period": period.name, "portfolio": portfolio, "strategy": label, "top": size_of(top)}
        rows.append(names | _measured(own, info["var_level"]))
    return rows


def _measured(forecasts: pd.DataFrame, level: float) -> dict[str, float]:
    standardised = forecasts[STANDARDISED].dropna().to_numpy(float)
    is_beyond = forecasts["beyond"].dropna().to_numpy(bool)
    has_var = len(is_beyond) > 0
    return {
        "returns": len(standardised),
        "bias": annual_sd(standardised, 1),
        "var_level": level,
        "var_returns": len(is_beyond),
        "breaches": int(is_beyond.sum()),
        "share_beyond": float(is_beyond.mean()) if has_var else np.nan,
        "p_coverage": coverage_p(is_beyond, 1 - level) if has_var else np.nan,
        "p_clustering": clustering_p(is_beyond),
    }
