"""Prepare backtests that differ only in objectives, limits and costs, reading their data once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from backtest.data.panel import Panel
from backtest.engine.prepare.coverage import check_factors
from backtest.engine.prepare.mandate import cost_attribute, make_rule, notes_on_rule
from backtest.engine.prepare.preparation import Prepared, prepare
from backtest.engine.settings import Settings
from backtest.strategies.naming import StrategyChoice


def prepare_each(
    panel: Panel, choice: StrategyChoice | None, plugin_files: Sequence[str | Path], variants: Iterable[Settings]
) -> Iterator[Prepared]:
    """`prepare` for each of the variants in turn, which have the same `forecast_options`."""
    first = None
    for settings in variants:
        if settings.given_weights or settings.benchmark is not None:  # these bring assets and a start of their own
            yield prepare(panel, choice, plugin_files, settings)
        elif first is None:
            first = prepare(panel, choice, plugin_files, settings)
            yield first
        else:
            yield _under(settings, first, panel)


def _under(settings: Settings, other: Prepared, panel: Panel) -> Prepared:
    """The other's data and universe, under these settings' rule and costs."""
    settings = settings.with_default_frequency(other.job.settings.run_frequency)
    rule = make_rule(settings, panel)
    settings = replace(settings, cost_attribute=cost_attribute(settings, panel))
    rule.check_feasible(min(len(one.held(settings.sizes[0])) for one in other.job.universe.formations))
    sources = other.job.sources
    if sources:
        sources = replace(sources, job=replace(sources.job, settings=settings, rule=rule))
    job = replace(other.job, settings=settings, rule=rule, sources=sources)
    check_factors(job)
    on_other_rule = notes_on_rule(other.job)
    on_data = [note for note in other.notes if note not in on_other_rule]
    return replace(other, job=job, notes=on_data + notes_on_rule(job))
