"""The portfolio to hold at one date, and the trades that lead to it."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, EstimationError, SettingsError, first_few
from backtest.core.months import month_ends, month_name, parse_month
from backtest.data.panel import SURVIVORSHIP_BIASED, Panel, PanelSource, as_panel
from backtest.engine import planning
from backtest.engine.blocks import Task, run_task
from backtest.engine.ledger import settle
from backtest.engine.runner import Execution, backtest
from backtest.engine.settings import Settings, names_from, sizes_from
from backtest.execution.pool import one_thread
from backtest.strategies.plugins import load_files
from backtest.strategies.strategy import choose_strategies

log = logging.getLogger("backtest")


def weights(
    data: PanelSource,
    strategy: Any,
    *,
    top: int | None = None,
    date: str | None = None,
    holdings: pd.Series | str | Path | None = None,
    window: int = 120,
    cost_bps: float = 50.0,
    start: str | None = None,
    seed: int = 0,
    factors: str | Iterable[str] | None = None,
    long_only: bool = False,
    max_weight: float | None = None,
    gross: float | None = None,
    cost_aware: bool = False,
    trade_penalty: float | None = None,
    rebalance: int = 1,
    expanding: bool = False,
    plugins: Iterable[str | Path] = (),
    device: str = "cpu",
    jobs: int | None = None,
) -> pd.DataFrame:
    """The weights that `run` would hold at the end of `date`, by default the last month of the data.

    Returns date, asset and weight. `holdings` (weights by asset, or a file of weights or values) adds
    `held` and `trade`. A cost-aware rule trades from them or, without them, from where a backtest
    begun at `start` would stand. Other arguments are those of `run`.
    """
    panel = as_panel(data)
    month = panel.last_month if date is None else parse_month(date)
    settings = Settings(
        sizes_from(top), window, cost_bps, start, None, seed, names_from(factors), long_only, max_weight, gross,
        cost_aware, trade_penalty, rebalance, expanding, device=device,
    )  # fmt: skip
    if len(choose_strategies(strategy, load_files(plugins))) > 1 or len(settings.top) > 1:
        raise SettingsError("weights takes one strategy and one --top.")
    held, value = _read_holdings(holdings, panel)
    first = panel.first_month + window - 1 if start is None else parse_month(start) - 1
    if held is None and (settings.rule.trade_penalty or rebalance > 1) and month > first:
        past = backtest(panel, strategy, plugins, replace(settings, end=month_name(month)), Execution(jobs)).weights
        target = past[past["date"] == past["date"].max()].set_index("asset")["weight"]
    else:
        target = _one_portfolio(panel, strategy, plugins, settings, month, held)

    table = target.to_frame("weight")
    if held is not None:
        table = table.join(held.rename("held"), how="outer").fillna(0.0)
        table["trade"] = table["weight"] - table["held"]
        if value is not None:
            table["trade_value"] = table["trade"] * value
    table = table.rename_axis("asset").reset_index()
    table.insert(0, "date", month_ends(np.array([month]))[0])
    is_biased = any(caveat.startswith(SURVIVORSHIP_BIASED) for caveat in panel.provenance.caveats)
    return table.assign(caveat="survivorship-biased") if is_biased else table


def _one_portfolio(
    panel: Panel,
    strategy: Any,
    plugins: Iterable[str | Path],
    settings: Settings,
    month: int,
    held: pd.Series | None,
) -> pd.Series:
    job = planning.prepare_job(panel, strategy, plugins, settings, [], only_month=month)
    planning.affordable_jobs(job, 1)
    universe, top = job.market.universe, settings.sizes[0]
    names = universe.rows.names[universe.rows.asset[universe.held(month, top)]]
    with one_thread():
        (outcome,) = run_task(job, Task((month,), ((0, top),)))
        if isinstance(outcome, str):
            raise EstimationError(outcome)
        (decision,) = outcome
        settle(decision, settings.rule, None if held is None else held.reindex(names, fill_value=0.0).to_numpy())
    if decision.repair:
        log.info(f"The covariance was repaired (by {decision.repair:.0%}).")
    if decision.stale:
        log.info(f"{decision.stale} halted or stale assets get no weight.")
    return pd.Series(decision.weights, index=pd.Index(names, dtype="str"))


def _read_holdings(holdings: pd.Series | str | Path | None, panel: Panel) -> tuple[pd.Series | None, float | None]:
    """Weights by asset, and the portfolio's value if the holdings were amounts of money."""
    if holdings is None:
        return None, None
    if isinstance(holdings, str | Path):
        from backtest.data.readers.holdings import read_holdings

        held, value = read_holdings(Path(holdings))
    else:
        held, value = holdings.astype(float).set_axis(holdings.index.astype("str")), None
    if held.index.has_duplicates or not np.isfinite(held).all():
        wrong = held.index[held.index.duplicated() | ~np.isfinite(held)]
        raise DataError(f"Each holding needs one row and a number: {first_few(wrong, len(wrong))}.")
    spellings = {name.lower(): name for name in panel.assets} | {name: name for name in panel.assets}
    held.index = pd.Index([spellings.get(name, spellings.get(name.lower(), name)) for name in held.index], dtype="str")
    if strangers := [name for name in held.index if name not in spellings and name.lower() != "cash"]:
        raise DataError(
            f"The store has no asset named {first_few(strangers, len(strangers))}. Use the store's identifiers, "
            "or list what you will sell anyway as 'cash'."
        )
    if not 0 <= held.sum() <= 1.02:
        raise DataError(
            f"The holdings' weights sum to {held.sum():g}. Give fractions that sum to 1 or less (the rest is "
            "cash), or amounts of money in a column named 'value'."
        )
    return held[held.index.isin(panel.assets)].groupby(level=0).sum(), value
