"""From bars as a source quotes them to the form that a store keeps, which `store.bars` describes."""

import numpy as np

from backtest.data.fields import BAR_FIELDS
from backtest.data.store.rows import Rows


def drop_bars(rows: Rows) -> None:
    for name in BAR_FIELDS:
        rows.columns.pop(name, None)


def to_ratios(rows: Rows) -> None:
    """Prices become ratios to the row's close, less 1, and volume becomes money. Without a close they cannot."""
    columns = rows.columns
    close = columns.pop("close", columns.get("price"))
    volume = columns.pop("volume", None)
    prices = [name for name, one in BAR_FIELDS.items() if one.scales_with_prices and name in columns]
    if close is None:
        for name in prices:
            del columns[name]
        return
    if volume is None and not prices:
        return
    with np.errstate(over="ignore", invalid="ignore"):  # the audit reads what is not finite as missing
        close = close.astype("float32")
        close[~(close > 0)] = np.nan
        for name in prices:
            ratios = columns[name] - close  # exact for nearby prices, unlike a division and then a subtraction
            ratios /= close
            columns[name] = ratios
        if volume is not None:
            close *= volume
            stated = columns.get("traded")
            columns["traded"] = close if stated is None else np.where(np.isnan(stated), close, stated)


def drop_empty(rows: Rows) -> None:
    """Remove each field of bars that has no value."""
    for name in BAR_FIELDS:
        if name in rows.columns and np.isnan(rows[name][:1]).all() and np.isnan(rows[name]).all():
            del rows.columns[name]
