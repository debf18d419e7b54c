"""A whole backtest, in memory."""

import logging
from pathlib import Path

from backtest.core.errors import EstimationError
from backtest.data.panel import Panel
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.prepare.preparation import prepare
from backtest.engine.record.building import build_record
from backtest.engine.record.run_record import RunRecord
from backtest.engine.settings import Execution, Settings
from backtest.engine.work.walk import Walk
from backtest.execution.checkpoint import open_checkpoint
from backtest.execution.pool import core_count
from backtest.strategies.strategy import StrategyChoice

log = logging.getLogger("backtest")


def backtest(
    panel: Panel,
    strategies: StrategyChoice | None,
    settings: Settings,
    execution: Execution,
    *,
    work: Path | None = None,
    progress: bool = False,
) -> RunRecord:
    """`work` is a folder for saved work, which any backtest that reads the same windows can reuse."""
    jobs = core_count(execution.jobs)
    prepared = prepare(panel, strategies, execution.plugins, settings)
    job, notes, earnings = prepared.job, prepared.notes, Earnings(prepared.job, prepared.loader)
    del prepared  # it holds the rows of assets that are never held
    for note in notes:
        log.info(note)
    with open_checkpoint(work) as checkpoint:
        walk = Walk(job, earnings, checkpoint)
        walk.run(jobs, execution.scheduler, progress)
    failures = [walk.failures[book] for book in job.books if book in walk.failures]
    if not walk.ledgers:
        raise EstimationError("\n".join(failures))
    record = build_record(panel, job, walk, notes, failures)
    for note in record.info["notes"][len(notes) :]:
        log.info(note)
    return record
