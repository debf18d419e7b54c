"""Before a run starts: what it will run, whether it fits, and how long it will take."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from backtest.core.errors import SettingsError
from backtest.data.panel import Panel
from backtest.engine.blocks import Block, Job, Task, Track, calendar_blocks, run_task
from backtest.engine.market import Market, factor_columns
from backtest.engine.settings import Settings
from backtest.engine.universe import select_universe
from backtest.execution.memory import jobs_that_fit
from backtest.execution.pool import one_thread
from backtest.execution.progress import duration
from backtest.strategies import plugins
from backtest.strategies.numerics.networks import check_device
from backtest.strategies.registry import PAPER_STRATEGIES
from backtest.strategies.strategy import Strategy, StrategyChoice, choose_strategies

log = logging.getLogger("backtest")

_REMEDIES = {"factors": "factors (import with --factors)", "daily": "daily returns (import with --daily)"}
_WORTH_SAYING_SECONDS = 5
_GPU_JOBS = 4  # each process holds its own CUDA context


def prepare_job(
    panel: Panel,
    choice: StrategyChoice | None,
    plugin_files: Iterable[str | Path],
    settings: Settings,
    notes: list[str],
    only_month: int | None = None,
) -> Job:
    check_device(settings.device)
    available = {"factors": bool(factor_columns(panel, settings)), "daily": panel.has_daily}
    strategies = _usable_strategies(choice, plugin_files, available, notes)
    universe = select_universe(panel, settings, notes, only_month)
    market = Market(panel, universe, settings, {name for strategy in strategies for name in strategy.inputs})
    if settings.expanding:
        lengths = [market.length(month, top) for month in universe.ranked for top in settings.sizes]
        notes.append(f"Expanding windows hold from {min(lengths)} to {max(lengths)} months.")
    direct = [strategy.label for strategy in strategies if strategy.estimator.gives == "weights"]
    if direct and settings.rule.trade_penalty:
        notes.append(f"--cost-aware needs a covariance, so it leaves {', '.join(direct)} unchanged.")
    return Job(market, strategies)


def _usable_strategies(
    choice: StrategyChoice | None,
    plugin_files: Iterable[str | Path],
    available: dict[str, bool],
    notes: list[str],
) -> list[Strategy]:
    extra = plugins.load_files(plugin_files)
    strategies = choose_strategies([*PAPER_STRATEGIES, *extra] if choice is None else choice, extra)
    for name, remedy in _REMEDIES.items():
        unserved = [one.label for one in strategies if name in one.estimator.needs and not available[name]]
        if unserved and choice is not None:
            raise SettingsError(f"{unserved[0]} needs {remedy}, and this store has none.")
        if unserved:
            notes.append(f"Left out {', '.join(unserved)}: they need {remedy}.")
            strategies = [one for one in strategies if one.label not in unserved]
    return strategies


def largest_size(job: Job) -> int:
    return max(map(len, job.market.universe.ranked.values()))


def blocks_of(job: Job) -> list[Block]:
    """Calendar years. Cost-aware rules carry whole matrices out of a block, so large ones go by month."""
    is_heavy = job.market.settings.rule.trade_penalty and largest_size(job) > 500
    return calendar_blocks(list(job.market.universe.ranked), 1 if is_heavy else 12)


def group_tracks(job: Job, tracks: Iterable[Track]) -> list[tuple[Track, ...]]:
    """One group for each set of per-asset fits, and one for each strategy that has none."""
    groups = defaultdict(list)
    for track in tracks:
        groups[job.strategies[track[0]].fit or track[0]].append(track)
    return [tuple(group) for group in groups.values()]


def affordable_jobs(job: Job, jobs: int) -> int:
    settings, assets = job.market.settings, largest_size(job)
    months = max(job.market.length(month, min(settings.top, default=None)) for month in job.market.universe.ranked)
    rule = settings.rule
    is_limited = rule.long_only or rule.max_weight or rule.gross or rule.trade_penalty
    matrices = 0 if all(one.estimator.low_rank for one in job.strategies) and not is_limited else 8
    if rule.trade_penalty:
        matrices += 3 * max(map(len, blocks_of(job))) * len(settings.sizes)
    columns = 12 * months * (22 if any("daily" in one.inputs for one in job.strategies) else 1)
    networks = 500e6 + 300 * assets * months if any(one.fit for one in job.strategies) else 0
    each = 150e6 + networks + job.market.nbytes + 8 * assets * (matrices * assets + columns)
    held = sum(min(top or assets, assets) for top in settings.sizes) * len(job.strategies)
    results = 50 * held * (job.market.universe.last - job.market.universe.first + 1)
    fitting = jobs_that_fit(jobs, each, results, f"Hold fewer than {assets:,} assets, with --top.")
    return min(fitting, _GPU_JOBS) if settings.device == "cuda" else fitting


def time_tasks(job: Job, tasks: list[Task], jobs: int) -> list[float]:
    """Seconds that each task should take, from one window of each kind. Slow kinds are announced."""
    costs = np.zeros(len(tasks))
    with one_thread():
        for tracks in dict.fromkeys(task.tracks for task in tasks):
            alike = [index for index, task in enumerate(tasks) if task.tracks == tracks]
            month = tasks[alike[len(alike) // 2]].block[:1]
            if job.strategies[tracks[0][0]].estimator.is_built_in:
                run_task(job, Task(month, ((tracks[0][0], 5),)))  # imports and compiles, untimed
            started = time.perf_counter()
            run_task(job, Task(month, tracks))
            costs[alike] = [(time.perf_counter() - started) * len(tasks[index].block) for index in alike]
            if (seconds := costs[alike].sum() / jobs) > _WORTH_SAYING_SECONDS:
                labels = dict.fromkeys(job.strategies[index].label for index, _ in tracks)
                log.info(f"{', '.join(labels)}: expected to take about {duration(seconds)}.")
    return costs.tolist()
