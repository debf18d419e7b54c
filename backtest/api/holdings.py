"""From what a user holds today to a list of trades, with the reason for each forced sale."""

from typing import Any

import numpy as np
import pandas as pd

from backtest.api.dated import codes_of
from backtest.core.arrays import Flags
from backtest.core.errors import DataError, first_few
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import last_day
from backtest.data.panel import Panel
from backtest.data.readers.user_tables.holdings import Holdings
from backtest.engine.job import Job
from backtest.engine.market.costs import cost_of_trades
from backtest.engine.market.eligibility import DELISTED, STOPPED, TOO_YOUNG
from backtest.engine.prepare.preparation import Prepared

_HALTED = "is halted: sell it when it trades again"
_NO_TRADE = 1e-12  # of the portfolio: rounding


def reasons_to_sell(held: pd.Series, prepared: Prepared, panel: Panel) -> dict[str, str]:
    """For each holding that is not eligible. One whose data has merely run out is refused: it may be trading."""
    job = prepared.job
    stop = job.universe.stops[0]
    verdict = prepared.eligibility.at(stop)
    known = prepared.eligibility.reasons(stop)
    outside = np.setdiff1d(codes_of(job, held.index[held != 0]), verdict.assets)
    is_outside = np.isin(np.arange(len(panel.assets)), outside)
    months = panel.rows(None, stop.month, is_outside)
    last_days = _last_days(job, panel, is_outside)
    reasons = {}
    out_of_date = []
    for code, name in zip(outside.tolist(), panel.assets[outside], strict=True):
        if known.get(code, STOPPED) != STOPPED:
            reasons[name] = known[code]
        elif months["delisted"][months.asset == code].any():
            reasons[name] = DELISTED
        elif code not in last_days or (code not in known and last_days[code] >= stop.day):
            reasons[name] = TOO_YOUNG
        elif last_days[code] >= stop.day:
            reasons[name] = _HALTED
        else:
            out_of_date.append(f"{name} ({job.timing.of_ledger.name(last_days[code])})")
    if out_of_date:
        raise DataError(
            f"The returns of these holdings stop before {job.timing.of_ledger.name(stop.day)}: "
            f"{first_few(out_of_date, len(out_of_date))}. Import their later data with --append, choose an earlier "
            "--date, or list what is halted or will be sold anyway as 'cash'."
        )
    return reasons


def _last_days(job: Job, panel: Panel, is_wanted: Flags) -> dict[int, int]:
    """By code, the day of the last return that the store has for the ledger, up to the job's date. It may be 0."""
    stop = job.universe.stops[0]
    if job.timing.ledger == "monthly":
        rows = panel.rows(None, stop.month, is_wanted)
        days = last_day(rows.time)
    else:
        rows = panel.fine_rows(panel.first_month, month_of_day(stop.day), is_wanted)
        days = rows.time
    counts = ~np.isnan(rows["ret"]) & (days <= stop.known)
    return dict(zip(rows.asset[counts].tolist(), days[counts].tolist(), strict=True))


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
