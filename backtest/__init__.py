"""Find out which covariance estimator gives the lowest-risk portfolio.

Names are imported on first use, so that the command line and worker processes start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from backtest.core.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from backtest.api.result import Result
    from backtest.api.risk.risk import risk
    from backtest.api.run import run
    from backtest.api.verification.verify import verify
    from backtest.api.weights import weights
    from backtest.core.errors import BacktestError
    from backtest.data.importer import import_data
    from backtest.data.panel import Panel
    from backtest.data.synthetic import synthetic_market
    from backtest.reports.comparison.compare import compare
    from backtest.reports.report import report
    from backtest.simulation.designs import design
    from backtest.simulation.runner import simulate
    from backtest.strategies.listing import list_strategies
    from backtest.strategies.registry import estimator
    from backtest.strategies.window import Window
    from backtest.studies import study
    from backtest.training.runner import train

_HOMES = {
    "BacktestError": "core.errors",
    "Panel": "data.panel",
    "Result": "api.result",
    "Window": "strategies.window",
    "compare": "reports.comparison.compare",
    "design": "simulation.designs",
    "estimator": "strategies.registry",
    "import_data": "data.importer",
    "list_strategies": "strategies.listing",
    "report": "reports.report",
    "risk": "api.risk.risk",
    "run": "api.run",
    "simulate": "simulation.runner",
    "study": "studies",
    "synthetic_market": "data.synthetic",
    "train": "training.runner",
    "verify": "api.verification.verify",
    "weights": "api.weights",
}
__all__ = [
    "BacktestError",
    "Panel",
    "Result",
    "Window",
    "compare",
    "design",
    "estimator",
    "import_data",
    "list_strategies",
    "report",
    "risk",
    "run",
    "simulate",
    "study",
    "synthetic_market",
    "train",
    "verify",
    "weights",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'backtest' has no attribute {name!r}")
    return getattr(import_module(f"backtest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
