"""The options of a backtest. Each is declared once, with what it affects and how a table words it."""

from backtest.engine.settings.execution import Execution, files_read
from backtest.engine.settings.run import NOT_FOR_RISK, ONLY_FOR_RUNS, Settings
from backtest.engine.settings.sample import check_unit

__all__ = ["NOT_FOR_RISK", "ONLY_FOR_RUNS", "Execution", "Settings", "check_unit", "files_read"]
