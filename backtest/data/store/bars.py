"""Daily bars as a store keeps them, as estimators see them, and as a file would have them.

A store keeps the open, the high and the low as ratios to the same day's close, less 1. A source scales a day's prices
alike, so the ratios are free of splits and dividends however it adjusts, and need no other day.
"""

import numpy as np

from backtest.data.fields import FIELDS, saved_in
from backtest.data.store.rows import Rows

_EXPORTED_CLOSE = 100.0


def for_estimators(rows: Rows) -> Rows:
    """`overnight` in place of `open`, and NaN for each field that the rows lack. All are float32.

    `overnight` is the open over the previous close, less 1. On today's scale that close is close / (1 + ret).
    """
    bars = {name: rows.columns.get(name) for name in saved_in("bars")}
    for name, values in bars.items():
        if values is None:
            bars[name] = np.full(len(rows), np.nan, "float32")
    opens = bars.pop("open")
    overnight = opens + rows["ret"] + opens * rows["ret"]
    return Rows(rows.names, rows.asset, rows.time, {"overnight": overnight, **bars})


def as_quotes(rows: Rows) -> dict[str, np.ndarray]:
    """The rows' bars as prices and shares, on a scale where every close is 100. Import reads them back."""
    saved = rows.only(saved_in("bars")).columns
    if not saved:
        return {}
    quotes = {}
    for name, values in saved.items():
        if FIELDS[name].scales_with_prices:
            quotes[name] = _EXPORTED_CLOSE * (1 + values)
    quotes["close"] = np.full(len(rows), _EXPORTED_CLOSE, "float32")
    quotes |= {name: values for name, values in saved.items() if name not in quotes}
    if "traded" in quotes:
        quotes["volume"] = quotes.pop("traded") / _EXPORTED_CLOSE
    return quotes
