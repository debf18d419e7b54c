"""One TOML file that names the data, the backtest or a grid of them, and the report."""

from backtest.studies.files import read_study
from backtest.studies.running import study

__all__ = ["read_study", "study"]
