"""A user's current holdings."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import polars as pl

from backtest.core.errors import DataError
from backtest.data.readers.body import header_with, identifier
from backtest.data.readers.layout import ASSET_NAMES, cell
from backtest.data.readers.numbers import decimal_mark, parse_numbers
from backtest.data.readers.sheets import open_sheets

_WEIGHTS = ("weight", "weights", "w", "held", "holding", "allocation")
_VALUES = ("value", "marketvalue", "amount", "dollars", "position")


def read_holdings(path: Path) -> tuple[pd.Series, float | None]:
    """Weights by asset, and the portfolio's value if the file gives amounts of money."""
    with ExitStack() as cleanup:
        sheet = next(open_sheets(path, None, cleanup))[0]
        header = header_with(sheet, ASSET_NAMES, _WEIGHTS + _VALUES)
        if header is None:
            raise DataError(f"{path.name} needs a column 'asset', and a column 'weight' or 'value'.")
        asset, amount = (header.find(names) or 0 for names in (ASSET_NAMES, _WEIGHTS + _VALUES))
        batches = sheet.batches(header.row + 1, [asset, amount], len(header.cells))
        names, cells = (
            pl.concat(parts).cast(pl.String).str.strip_chars().fill_null("") for parts in zip(*batches, strict=True)
        )
    listed = (cells != "") & (cells != cell(header.cells, amount)) & (names.str.to_lowercase() != "total")
    names, cells = names.filter(listed), cells.filter(listed)
    parsed = parse_numbers(cells, decimal_mark(cells, path.name, sheet.separator))
    for at in parsed.unreadable[:1]:
        raise DataError(f"{path.name}: the holding of {names[at]}, '{cells[at]}', is not a number.")
    held = pd.Series(parsed.values.to_numpy(), index=[identifier(name) for name in names])
    if header.has(*_WEIGHTS):
        return held, None
    if not held.sum() > 0:
        raise DataError(f"The values in {path.name} must add up to more than zero.")
    return held / held.sum(), float(held.sum())
