"""Choose among a side table's columns of identifiers, such as a ticker, a SEDOL and a name."""

from collections.abc import Collection, Mapping

import polars as pl

from backtest.data.identifiers import match_identifiers
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.files.sheets import cell


def best_matching(header: Header, columns: Mapping[int, pl.Series], known: Collection[str]) -> int | None:
    """The column of text that names the most `known` assets, and the first of equals. None if none names any."""
    counts = {}
    for at, texts in columns.items():
        names = identifiers(texts.unique().to_list(), cell(header.cells, at))
        counts[at] = len(set(match_identifiers(names, known).values()))
    best = max(counts, key=lambda at: counts[at], default=None)
    return best if best is not None and counts[best] else None
