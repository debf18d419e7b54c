"""From forecasts and positions to the table that `risk` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backtest.api.dated import add_date_and_caveat, groups_of
from backtest.api.risk.coverage import Coverage
from backtest.api.risk.crises import replay
from backtest.api.risk.history import by_factor, factor_returns, market_beta
from backtest.api.risk.models import Model
from backtest.core.arrays import Floats
from backtest.data.panel import Panel
from backtest.engine.forecasts.tails import tail_of
from backtest.strategies.portfolio.risk import risk_shares, sd_of

LEVELS = (95, 99)  # percent, of value at risk and expected shortfall
_SAME_WEIGHT = 1e-12  # an active weight below this is rounding


@dataclass(frozen=True)
class Portfolios:
    """(J,) weights over the covered assets. What they lack of 1 is cash. `value` is the holdings' worth, if known."""

    held: Floats
    benchmark: Floats | None
    value: float | None

    @property
    def active(self) -> Floats | None:
        if self.benchmark is None:
            return None
        gaps = self.held - self.benchmark
        return np.where(np.abs(gaps) > _SAME_WEIGHT, gaps, 0.0)


def analyse(
    panel: Panel, coverage: Coverage, positions: Portfolios, models: dict[str, Model], factors: tuple[str, ...] | None
) -> pd.DataFrame:
    """A row for each model and position, with all else in `attrs`."""
    job = coverage.job
    past = coverage.completed @ positions.held
    factor_table = factor_returns(panel, coverage, factors)
    beta, market = market_beta(past, factor_table, coverage)

    tables = []
    measures = {}
    for label, model in models.items():
        rows = _by_asset(coverage, positions, model)
        measures[label] = {"market_beta": beta} | _measures(model, positions, past, job.timing.of_run.per_year)
        measures[label]["groups"] = groups_of(job, rows, most=len(rows))
        rows.insert(2, "strategy", label)
        tables.append(rows.assign(note=coverage.notes(model.apart)[rows.index]).rename_axis("asset").reset_index())
    table = pd.concat(tables, ignore_index=True)
    add_date_and_caveat(table, job, panel)

    portfolios = {"": positions.held}
    if positions.benchmark is not None:
        portfolios["benchmark_"] = positions.benchmark
    table.attrs = next(iter(measures.values())) | {
        "models": measures,
        "factors": _factors(coverage, positions, factor_table),
        "crises": replay(panel, coverage, portfolios),
        "cash": float(1 - positions.held.sum()),
        "value": positions.value,
        "market": market,
        "frequency": job.timing.of_run.frequency,
        "periods": len(past),
        "universe": int(coverage.is_modelled.sum()),
    }
    return table


def _by_asset(coverage: Coverage, positions: Portfolios, model: Model) -> pd.DataFrame:
    """The assets that are held or are in the benchmark."""
    columns = {"weight": positions.held, "risk_share": _shares(model.matrix, positions.held)}
    is_listed = positions.held != 0
    active = positions.active
    if positions.benchmark is not None and active is not None:
        is_listed |= positions.benchmark != 0
        columns["benchmark_weight"] = positions.benchmark
        columns["active_weight"] = active
        columns["active_risk_share"] = _shares(model.matrix, active)
    return pd.DataFrame(columns, coverage.names)[is_listed] + 0.0  # so that no share prints as -0


def _shares(matrix: Floats, weights: Floats) -> Floats:
    return risk_shares(matrix, weights) if weights.any() else np.full(len(weights), np.nan)


def _measures(model: Model, positions: Portfolios, past: Floats, per_year: float) -> dict[str, Any]:
    """SDs are for a year. Value at risk and expected shortfall are for one period, as shares of the portfolio."""
    matrix = model.matrix
    sd = sd_of(matrix, positions.held)
    found = {"predicted_sd": sd, "repair": model.repair}
    active = positions.active
    if positions.benchmark is not None and active is not None:
        benchmark_sd = sd_of(matrix, positions.benchmark)
        found["tracking_error"] = sd_of(matrix, active)
        found["benchmark_sd"] = benchmark_sd
        found["beta"] = float(positions.held @ matrix @ positions.benchmark) / benchmark_sd**2
    for level in LEVELS:
        for name, multiple in tail_of(past, level / 100)._asdict().items():
            found[f"{name}_{level}"] = multiple * sd / per_year**0.5
    return found


def _factors(coverage: Coverage, positions: Portfolios, factor_table: pd.DataFrame) -> dict[Any, Any]:
    if factor_table.columns.empty:
        return {}
    table = by_factor(coverage.completed @ positions.held, factor_table)
    active = positions.active
    if active is not None:
        table = table.join(by_factor(coverage.completed @ active, factor_table).add_prefix("active_"))
    return table.to_dict("index")
