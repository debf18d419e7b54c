"""A run as users meet it."""

from backtest.engine.result import RunRecord


class Result(RunRecord):
    """What `run` returns: the tables of a finished backtest."""
