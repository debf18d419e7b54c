"""The walk forward: hand out blocks, and feed their results to the ledgers in order."""

import logging
from contextlib import closing

from backtest.core.errors import BacktestError
from backtest.data.panel import Panel
from backtest.engine import planning
from backtest.engine.blocks import Block, Job, Outcome, Task, Track, failure, from_piece, run_task, to_piece
from backtest.engine.ledger import Ledger
from backtest.engine.outcomes import Outcomes
from backtest.execution.checkpoint import Checkpoint
from backtest.execution.pool import execute
from backtest.execution.progress import progress_bar

log = logging.getLogger("backtest")


class Walk:
    """After `run`, `ledgers` holds the tracks that finished, and `failures` a message for each other."""

    def __init__(self, panel: Panel, job: Job, checkpoint: Checkpoint) -> None:
        self._job, self._checkpoint, self._data_hash = job, checkpoint, panel.data_hash
        market = job.market
        outcomes = Outcomes(panel, market.universe)
        tracks = [(index, top) for index in range(len(job.strategies)) for top in market.settings.sizes]
        self._blocks = planning.blocks_of(job)
        self._next = dict.fromkeys(tracks, 0)
        self._arrived: dict[tuple[Track, Block], Outcome] = {}
        self.ledgers = {track: Ledger(market, outcomes, track[1]) for track in tracks}
        self.failures: dict[Track, str] = {}

    def run(self, jobs: int, scheduler: str | None, progress: bool) -> None:
        jobs = planning.affordable_jobs(self._job, jobs)
        tasks = self._unfinished_tasks()
        costs = planning.time_tasks(self._job, tasks, jobs) if progress and not scheduler else [1.0] * len(tasks)
        results = execute(run_task, self._job, tasks, jobs, scheduler)
        with progress_bar("Backtest", sum(costs), progress) as advance, closing(results):
            for index, outcomes in results:
                for track, outcome in zip(tasks[index].tracks, outcomes, strict=True):
                    if not isinstance(outcome, str) and outcome[0].pending is None:
                        self._checkpoint.put({self._key(track, tasks[index].block): to_piece(outcome)})
                    self._receive(track, tasks[index].block, outcome)
                advance(costs[index])

    def _unfinished_tasks(self) -> list[Task]:
        tasks, reused = [], 0
        for block in self._blocks:
            missing = []
            for track in list(self.ledgers):
                if piece := self._checkpoint.get(self._key(track, block)):
                    self._receive(track, block, from_piece(piece))
                    reused += 1
                else:
                    missing.append(track)
            tasks += [Task(block, group) for group in planning.group_tracks(self._job, missing)]
        if reused:
            log.info(f"Reused {reused:,} of {len(self._blocks) * len(self._next):,} pieces of finished work.")
        return tasks

    def _key(self, track: Track, block: Block) -> object:
        """Everything that a block's weights depend on."""
        market, strategy = self._job.market, self._job.strategies[track[0]]
        settings = market.settings
        path = (market.universe.first, settings.rebalance, settings.accounting) if settings.rule.trade_penalty else None
        factors = tuple(market.factor_names) if "factors" in strategy.inputs else None
        choices = settings.window, settings.expanding, settings.seed, settings.device, settings.rule
        return self._data_hash, strategy.fingerprint, track[1], block, factors, choices, path

    def _receive(self, track: Track, block: Block, outcome: Outcome) -> None:
        if track in self.failures:
            return
        self._arrived[track, block] = outcome
        for due in self._blocks[self._next[track] :]:
            if (track, due) not in self._arrived:
                return
            self._next[track] += 1
            if message := self._book(track, due, self._arrived.pop((track, due))):
                self.failures[track] = message
                del self.ledgers[track]
                return

    def _book(self, track: Track, block: Block, outcome: Outcome) -> str | None:
        """Enter one block in its ledger, or say why the track fails."""
        if isinstance(outcome, str):
            return outcome
        ledger, was_pending, month = self.ledgers[track], outcome[0].pending is not None, block[0]
        try:
            for month, decision in zip(block, outcome, strict=True):
                ledger.rebalance(month, decision)
            if block == self._blocks[-1]:
                ledger.drift_until(self._job.market.universe.last)
        except BacktestError as error:
            return failure(self._job, track, month, error)
        if was_pending:
            self._checkpoint.put({self._key(track, block): to_piece(outcome)})
        return None
