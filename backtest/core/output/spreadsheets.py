"""CSV files in which names stay text when a spreadsheet opens them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from backtest.core.output.folders import output_file

FORMULA_START = r"[=+\-@\t\r]"


def save_csv(table: pd.DataFrame, path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """`write_csv` for a file of its own: all at once, and over an old one only if asked."""
    with output_file(path, overwrite, inputs) as file:
        write_csv(table, file)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write at full precision. Text that would run as a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in safe.select_dtypes(include=["object", "string", "category"]):
        safe[name] = _as_text(safe[name])
    safe.columns = pd.Index(_as_text(pd.Series(safe.columns)))
    safe.to_csv(path, index=False, lineterminator="\n")


def _as_text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").str.replace(f"^({FORMULA_START})", r"'\1", regex=True)
