"""What a user holds on one day."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.data.options import DateOrder, Decimal
from backtest.data.readers.user_tables.positions import CASH, POSITION_ROLES, read_positions
from backtest.data.readers.user_tables.table import Source, TieBreaks, read_source

_HIGHEST_TOTAL = 1.02  # 1, and room for rounding


@dataclass(frozen=True)
class Holdings:
    """Fractions of the portfolio by the store's identifiers, and its value if they were given as money.

    Shorts are negative. Cash is not listed: it is 1 less the sum of the weights.
    """

    weights: pd.Series
    value: float | None


def read_holdings(
    source: Source, known: Collection[str], *, decimal: Decimal | None = None, date_order: DateOrder | None = None
) -> Holdings:
    """From a file or a pandas table, for a store of the `known` assets. An asset's lots are added up."""
    tie_breaks = TieBreaks(decimal, date_order)
    positions = read_source(source, "holdings", lambda sheet: read_positions(sheet, POSITION_ROLES, known, tie_breaks))
    days = np.unique(positions.days)
    if len(days) > 1:
        raise DataError(
            f"{positions.source} has positions of several dates ({first_few(map(day_name, days), len(days), 3)}). "
            "Keep those of one date. If these are the dates of purchases, remove that column."
        )
    amounts = pd.Series(positions.amounts, pd.Index(positions.assets, dtype="str")).groupby(level=0).sum()
    total = float(amounts.sum())
    invested = amounts.drop(CASH, errors="ignore")
    if positions.is_money:
        if not total > 0:
            raise DataError(f"The values in {positions.source} must add up to more than zero. Add a row of cash.")
        return Holdings(invested / total, total)
    if not 0 <= total <= _HIGHEST_TOTAL:
        raise DataError(
            f"The holdings' weights sum to {total:g}. Give fractions that sum to 1 or less (the rest is cash, and a "
            f"loan is a negative row of cash), or amounts of money in a column named 'value'.{positions.hint}"
        )
    return Holdings(invested, None)
