"""What it costs to trade each asset."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.core.units import BASIS_POINT
from backtest.engine.market.returns import Market
from backtest.engine.market.schedule import Stop
from backtest.engine.settings import Settings


def costs_in_bps(market: Market, settings: Settings, stop: Stop, assets: Ints) -> Floats:
    """(J,) costs per unit traded, as known at the stop. NaN where an asset has none."""
    if settings.cost_attribute is None:
        return np.full(len(assets), float(settings.cost_bps))
    return market.attributes_at(stop, assets)[settings.cost_attribute]


def cost_of_trades(market: Market, settings: Settings, stop: Stop, assets: Ints, sizes: Floats) -> float:
    """The sum of c |trade|, as a share of the portfolio. `sizes` are the (J,) values of |trade|, and may be 0."""
    if settings.cost_attribute is None:
        return float(sizes.sum()) * settings.cost_bps * BASIS_POINT
    is_traded = sizes > 0
    costs = costs_in_bps(market, settings, stop, assets[is_traded])
    lacking = market.names[assets[is_traded][~(costs >= 0)]]
    if len(lacking):
        raise DataError(
            f"On {day_name(stop.day)}, these traded assets have no {settings.cost_attribute}, or a negative one: "
            f"{first_few(lacking, len(lacking))}. Import their costs, or leave them out with --assets."
        )
    return float(sizes[is_traded] @ costs) * BASIS_POINT
