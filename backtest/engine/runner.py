"""The backtest."""

import logging
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from backtest.core.errors import EstimationError, StrategyFailedWarning
from backtest.core.folders import output_folder
from backtest.data.panel import PanelSource, as_panel
from backtest.engine.planning import prepare_job
from backtest.engine.records import build_result
from backtest.engine.settings import Accounting, Settings, Sizes, names_from, sizes_from
from backtest.engine.walk import Walk
from backtest.execution.checkpoint import open_checkpoint
from backtest.execution.pool import core_count
from backtest.reports.result import Result
from backtest.strategies.strategy import StrategyChoice

log = logging.getLogger("backtest")


@dataclass(frozen=True)
class Execution:
    """How a backtest is computed. None of it changes a number."""

    jobs: int | None = None
    scheduler: str | None = None
    progress: bool = False
    work: Path | None = None


def run(
    data: PanelSource,
    strategies: StrategyChoice | None = None,
    *,
    top: Sizes = None,
    window: int = 120,
    cost_bps: float = 50.0,
    start: str | None = None,
    end: str | None = None,
    seed: int = 0,
    factors: str | Iterable[str] | None = None,
    long_only: bool = False,
    max_weight: float | None = None,
    gross: float | None = None,
    cost_aware: bool = False,
    trade_penalty: float | None = None,
    rebalance: int = 1,
    expanding: bool = False,
    borrow_bps: float = 0.0,
    accounting: Accounting = "standard",
    plugins: Iterable[str | Path] = (),
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    figure: bool = True,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Roll a window over the data and hold each strategy's minimum-variance portfolio out of sample.

    A strategy that fails is left out, with a warning, and named in `Result.failures`.

    Args:
        data: a `Panel`, the path of a store, or a DataFrame of total returns.
        strategies: names such as 'ew,poet:k=3', functions or scikit-learn estimators, in a list or by
            label in a dict. By default the paper's eight and those of `plugins`.
        top: hold the J largest assets, for each J given. By default every eligible asset.
        window: months of history per estimate, and the least that an asset needs.
        cost_bps: cost per unit traded, in basis points.
        start, end: first and last out-of-sample months, as 'YYYY-MM'.
        factors: the store's factor columns to use. By default FF3.
        long_only, max_weight, gross: limits on each w, on each |w|, and on the sum of |w|.
        cost_aware: add a penalty on trading, which follows from `cost_bps` unless `trade_penalty` sets it.
        rebalance: months between rebalancings. Holdings drift in between.
        expanding: estimate on all the history that the held assets share.
        borrow_bps: yearly fee on short positions, in basis points.
        accounting: 'paper' drifts by excess returns and leaves exits out of turnover.
        plugins: files that register estimators.
        device: 'cpu' or 'cuda', for the networks.
        jobs: local processes. By default one per core.
        scheduler: the address of a Dask scheduler, in place of local processes.
        out: a folder for the run's files, which also makes the run resumable.
        figure: with `out`, also save the cumulative-SD figure.
    """
    settings = Settings(
        sizes_from(top), window, cost_bps, start and str(start), end and str(end), seed, names_from(factors),
        long_only, max_weight, gross, cost_aware, trade_penalty, rebalance, expanding, borrow_bps, accounting,
        device,
    )  # fmt: skip
    with nullcontext() if out is None else output_folder(out, "run", overwrite) as output:
        if output and figure:
            output.claim(["cumulative-sd.png"])
        execution = Execution(jobs, scheduler, progress, output.work if output else None)
        result = backtest(data, strategies, plugins, settings, execution)
        if output and figure:
            from backtest.reports.figures import save_main_figure

            save_main_figure(result, output.staged)
        if output:
            result.commit_to(output)
    for message in result.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=2)
    return result


def backtest(
    data: PanelSource,
    strategies: StrategyChoice | None,
    plugins: Iterable[str | Path],
    settings: Settings,
    execution: Execution,
) -> Result:
    panel, jobs = as_panel(data), core_count(execution.jobs)
    notes: list[str] = []
    job = prepare_job(panel, strategies, plugins, settings, notes)
    for note in notes:
        log.info(note)
    with open_checkpoint(execution.work) as checkpoint:
        walk = Walk(panel, job, checkpoint)
        walk.run(jobs, execution.scheduler, execution.progress)
    failures = [walk.failures[track] for track in sorted(walk.failures, key=lambda track: (track[0], track[1] or 0))]
    if not walk.ledgers:
        raise EstimationError("\n".join(failures))
    result = Result(**vars(build_result(panel, job, walk.ledgers, notes, failures)))
    for note in result.info["notes"][len(notes) :]:
        log.info(note)
    return result
