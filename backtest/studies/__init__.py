"""One TOML file that names the data, the backtest or a grid of them, and the report."""

from backtest.studies.file import read_study
from backtest.studies.run import study

__all__ = ["read_study", "study"]
