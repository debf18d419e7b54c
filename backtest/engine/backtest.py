"""Whole backtests, in memory."""

import logging
from pathlib import Path
from typing import Any

from backtest.core.errors import EstimationError
from backtest.data.panel import Panel
from backtest.engine.forecasts.choices import failed_members
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.prepare.variants import prepare_each
from backtest.engine.record.building import build_record
from backtest.engine.record.replication import replication_of
from backtest.engine.record.run_record import RunRecord
from backtest.engine.settings import Execution, Settings
from backtest.engine.work.dispatch import walk_forward
from backtest.engine.work.walk import Walk
from backtest.execution.checkpoint import open_checkpoint
from backtest.execution.pool import core_count
from backtest.strategies.naming import StrategyChoice
from backtest.strategies.networks.network import check_device

log = logging.getLogger("backtest")


class AllFailedError(EstimationError):
    """Every strategy of a backtest failed. Its `args` are their messages."""

    def __str__(self) -> str:
        return "\n".join(self.args)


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
    [outcome] = backtests(panel, strategies, [settings], execution, work=work, progress=progress)
    if isinstance(outcome, AllFailedError):
        raise outcome
    return outcome


def forecast_options(settings: Settings) -> str:
    """Backtests of the same strategies in which this is equal can share their forecasts."""
    later = Settings.names_affecting_only("portfolio", "accounting", "scores")
    return repr({name: value for name, value in settings.as_json().items() if name not in later})


def backtests(
    panel: Panel,
    strategies: StrategyChoice | None,
    variants: list[Settings],
    execution: Execution,
    *,
    work: Path | None = None,
    progress: bool = False,
) -> list[RunRecord | AllFailedError]:
    """One for each of the variants, which have the same `forecast_options`. Each forecast is made once.

    A backtest in which every strategy fails gives its error.
    """
    core_count(execution.jobs)  # refuses a bad --jobs before any data is read
    device = variants[0].device
    if not (execution.scheduler and device == "cuda"):  # the workers' GPUs are used, and their tasks check them
        check_device(device)
    with open_checkpoint(work) as checkpoint:
        walks = []
        notes = []
        replications = []
        for prepared in prepare_each(panel, strategies, execution.plugins, variants):
            walks.append(Walk(prepared.job, Earnings(prepared.job, prepared.loader), checkpoint))
            notes.append(prepared.notes)
            replications.append(replication_of(panel, prepared.job, execution.plugins))
            del prepared  # it holds the rows of assets that are never held
        for note in dict.fromkeys(note for own in notes for note in own):
            log.info(note)
        walk_forward(walks, checkpoint, execution, progress)
    return [_outcome(panel, *parts) for parts in zip(walks, notes, replications, strict=True)]


def _outcome(panel: Panel, walk: Walk, notes: list[str], replication: dict[str, Any]) -> RunRecord | AllFailedError:
    job = walk.job
    failures = [str(walk.failures[book]) for book in job.books if book in walk.failures]
    if not walk.ledgers:
        return AllFailedError(*failures)
    record = build_record(panel, job, walk, notes + _members_left_out(walk), failures, replication)
    for note in record.info["notes"][len(notes) :]:
        log.info(note)
    return record


def _members_left_out(walk: Walk) -> list[str]:
    notes = []
    for book, ledger in walk.ledgers.items():
        strategy = walk.job.strategies[book.strategy]
        counts = failed_members(ledger.decisions) if strategy.is_combination else {}
        if counts:
            size = f" at J = {book.top}" if book.top else ""
            members = ", ".join(f"{label} on {count:,}" for label, count in counts.items())
            notes.append(
                f"{strategy.label}{size} left out members that failed: {members} of {len(ledger.decisions):,} dates."
            )
    return notes
