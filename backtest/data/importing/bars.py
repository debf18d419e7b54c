"""From bars as a source quotes them to the form that a store keeps, which `store.bars` describes."""

import numpy as np

from backtest.data.fields import BAR_FIELDS
from backtest.data.store.rows import PIECE, Rows


def drop_bars(rows: Rows) -> None:
    for name in BAR_FIELDS:
        rows.columns.pop(name, None)


def to_ratios(rows: Rows) -> None:
    """Prices become ratios to the row's close, less 1, and volume becomes money. Without a close they cannot.

    The work is done in place and in pieces, so that a huge table needs no more memory.
    """
    columns = rows.columns
    closes = columns.pop("close", columns.get("price"))
    prices = [name for name, one in BAR_FIELDS.items() if one.scales_with_prices and name in columns]
    scaled = [*prices, "volume"] if "volume" in columns else prices
    if closes is None:
        for name in scaled:
            del columns[name]
        return
    if not scaled:
        return
    for name in scaled:
        columns[name] = np.require(columns[name], "float32", "W")
    with np.errstate(over="ignore", invalid="ignore"):  # the audit reads what is not finite as missing
        for start in range(0, len(rows), PIECE):
            piece = slice(start, start + PIECE)
            close = closes[piece].astype("float32")
            close[~(close > 0)] = np.nan
            for name in prices:
                columns[name][piece] -= close  # exact for nearby prices, unlike a division and then a subtraction
                columns[name][piece] /= close
            if "volume" in columns:
                columns["volume"][piece] *= close
    if "volume" in columns:
        money = columns.pop("volume")
        stated = columns.get("traded")
        columns["traded"] = money if stated is None else np.where(np.isnan(stated), money, stated)


def drop_empty(rows: Rows) -> None:
    """Remove each field of bars that has no value."""
    for name in BAR_FIELDS:
        if name in rows.columns and np.isnan(rows[name][:1]).all() and np.isnan(rows[name]).all():
            del rows.columns[name]
