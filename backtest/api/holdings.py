"""From what a user holds today to a list of trades, with the reason for each forced sale."""

from typing import Any

import numpy as np
import pandas as pd

from backtest.api.dated import codes_of
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import month_name
from backtest.data.panel import Panel
from backtest.data.readers.user_tables.holdings import Holdings
from backtest.engine.job import Job
from backtest.engine.market.costs import cost_of_trades
from backtest.engine.market.eligibility import STOPPED, TOO_YOUNG
from backtest.engine.prepare.preparation import Prepared

_NO_TRADE = 1e-12  # of the portfolio: rounding


def reasons_to_sell(held: pd.Series, prepared: Prepared, panel: Panel) -> dict[str, str]:
    """For each holding that is not eligible. One whose data has merely stopped is refused: it may be alive."""
    stop = prepared.job.universe.stops[0]
    names = held.index[held != 0]
    codes = codes_of(prepared.job, names)
    is_wanted = np.isin(np.arange(len(panel.assets)), codes)
    rows = panel.rows(None, stop.month, is_wanted)
    reasons = {}
    stale = []
    ineligible = prepared.eligibility.reasons(stop)
    for name, code in zip(names, codes.tolist(), strict=True):
        own = rows.take(rows.asset == code)
        months = own.time[~np.isnan(own["ret"])]
        if own["delisted"].any():
            reasons[name] = "was delisted"
        elif not len(months):
            reasons[name] = TOO_YOUNG
        elif months[-1] < stop.month:
            stale.append(f"{name} ({month_name(months[-1])})")
        elif ineligible.get(code) == STOPPED:
            stale.append(f"{name} (within {month_name(months[-1])})")
        elif code in ineligible:
            reasons[name] = ineligible[code]
    if stale:
        raise DataError(
            f"The returns of these holdings stop before {prepared.job.timing.of_ledger.name(stop.day)}: "
            f"{first_few(stale, len(stale))}. Import their later data with --append, choose an earlier --date, "
            "or list what you will sell anyway as 'cash'."
        )
    return reasons


def with_trades(
    job: Job, table: pd.DataFrame, held: Holdings, reasons: dict[str, str]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table of weights by asset as a trade list, and the totals of the trades, as shares of the portfolio."""
    universe = table.index
    table = table.join(held.weights.rename("held"), how="outer").fillna({"weight": 0.0, "held": 0.0})
    table = table[(table["weight"] != 0) | (table["held"] != 0)]
    if table["risk_share"].notna().any():
        table["risk_share"] = table["risk_share"].fillna(0.0)
    trades = table["weight"] - table["held"]
    table["trade"] = trades.where(trades.abs() > _NO_TRADE, 0.0)
    if held.value is not None:
        table["trade_value"] = table["trade"] * held.value
    outside = "is not among the largest" if job.settings.top else "was not drawn"
    reasons = dict.fromkeys(table.index.difference(universe), outside) | reasons
    table["reason"] = [reasons.get(name, "") if weight == 0 else "" for name, weight in table["weight"].items()]
    sizes = table["trade"].abs().to_numpy()
    cost = cost_of_trades(job.market, job.settings, job.universe.stops[0], codes_of(job, table.index), sizes)
    return table, {"turnover": float(sizes.sum()), "cost": cost, "value": held.value}
