"""The portfolio to hold at one date, its risk, and the trades that lead to it."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.api.dated import add_date_and_caveat, groups_of, prepare_at, with_row_names
from backtest.api.holdings import reasons_to_sell, with_trades
from backtest.api.target import Target, target_of
from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.core.options import takes
from backtest.core.output.folders import refuse_existing
from backtest.core.output.spreadsheets import save_csv
from backtest.data.panel import PanelSource, as_panel
from backtest.data.readers.user_tables.holdings import read_holdings
from backtest.engine.job import Job
from backtest.engine.prepare.preparation import name_strategies
from backtest.engine.settings import ONLY_FOR_RUNS, Execution, Settings, files_read
from backtest.strategies.portfolio.benchmark import Replica
from backtest.strategies.portfolio.risk import risk_shares, sd_of
from backtest.strategies.strategy import Strategy

log = logging.getLogger("backtest")

_NO_CASH = 1e-8  # what weights that sum to 1 may be off by


@takes(Settings, Execution, without=ONLY_FOR_RUNS)
def weights(
    data: PanelSource,
    strategy: Any,
    *,
    date: str | None = None,
    holdings: pd.Series | pd.DataFrame | str | Path | None = None,
    out: str | Path | None = None,
    covariance: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The weights that `run` would hold at `date`, by default the end of the data.

    Returns date, asset, weight and risk_share, which is w_i (Sw)_i / w'Sw. Its `attrs` hold `predicted_sd` and
    `tracking_error`, both for a year and NaN where there is none; `cash`, which is 1 less the sum of the weights; and
    `groups`: the weight and risk share of each group of each text attribute.

    Args:
        holdings: weights by asset, or a table of weights or values. They add the columns `held`, `trade` and `reason`,
            and `turnover`, `excess_turnover` and `cost` to `attrs`. A rule that depends on the path trades from them
            or, without them, stands where a backtest begun at `start` would.
        out, covariance: CSV files for the table, and for the annualised covariance.
    """
    settings = Settings.among(options)
    execution = Execution.among(options)
    panel = as_panel(data)
    chosen = _only_strategy(strategy, settings, execution)
    inputs = [*files_read(settings, execution, holdings), *chosen.files]
    _check_files(chosen, out, covariance, overwrite, inputs)

    held = None
    if holdings is not None:
        held = read_holdings(holdings, panel.assets, decimal=settings.decimal, date_order=settings.date_order)
    panel, prepared = prepare_at(panel, strategy, settings, execution, date)
    job = prepared.job
    reasons = {} if held is None else reasons_to_sell(held.weights, prepared, panel)
    for note in prepared.notes:
        log.info(note)
    target = target_of(panel, strategy, job, execution, None if held is None else held.weights)

    table, totals = _with_risk(job, target)
    if held is not None:
        table, traded = with_trades(job, table, held, reasons | target.screened)
        totals |= traded | {"excess_turnover": target.excess_turnover}
    table = table.rename_axis("asset").reset_index()
    add_date_and_caveat(table, job, panel)
    table.attrs = totals
    if out:
        save_csv(table, out, overwrite, inputs)
    if covariance and target.matrix is not None:
        save_csv(with_row_names(target.matrix), covariance, overwrite, inputs)
    return table


def _only_strategy(strategy: Any, settings: Settings, execution: Execution) -> Strategy:
    chosen = name_strategies(strategy, execution.plugins, settings)
    if len(chosen) > 1 or len(settings.top) > 1:
        raise SettingsError("weights takes one strategy and one --top.")
    return chosen[0]


def _check_files(
    strategy: Strategy, out: str | Path | None, covariance: str | Path | None, overwrite: bool, inputs: list[Path]
) -> None:
    if covariance and strategy.estimator.gives == "weights":
        raise SettingsError(f"{strategy.label} gives weights and no covariance. Drop --covariance.")
    if out and covariance and Path(out).resolve() == Path(covariance).resolve():
        raise SettingsError("--out and --covariance name the same file.")
    for file in filter(None, (out, covariance)):
        refuse_existing(Path(file), overwrite, inputs)


def _with_risk(job: Job, target: Target) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Weights and risk shares by asset, and the figures of the whole portfolio."""
    table = target.weights.to_frame("weight").assign(risk_share=np.nan)
    cash = 1 - float(target.weights.sum())
    totals = {"predicted_sd": np.nan, "tracking_error": np.nan, "cash": cash if abs(cash) > _NO_CASH else 0.0}
    matrix = target.matrix
    # Holdings that have drifted out of the universe have no forecast, and then neither has the portfolio.
    if matrix is not None and table.index[table["weight"] != 0].isin(matrix.index).all():
        held = target.weights.reindex(matrix.index, fill_value=0.0).to_numpy()
        shares = pd.Series(risk_shares(matrix.to_numpy(), held), matrix.index)
        table["risk_share"] = shares.reindex(table.index, fill_value=0.0)
        totals["predicted_sd"] = sd_of(matrix.to_numpy(), held)
        if target.replica is not None:
            totals["tracking_error"] = _tracking_error(matrix.to_numpy(), held, target.replica)
    return table, totals | {"groups": groups_of(job, table)}


def _tracking_error(matrix: Floats, held: Floats, replica: Replica) -> float:
    """Against the whole benchmark, for a year. NaN where it cannot be forecast well."""
    error = math.sqrt(sd_of(matrix, held - replica.weights) ** 2 + replica.floor)
    if error >= replica.least_reliable:
        return error
    log.info("Much of the tracking error is from members of --benchmark outside the universe. For it, use `risk`.")
    return np.nan
