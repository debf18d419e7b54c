"""The function `risk`."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from backtest.api.dated import prepare_at
from backtest.api.risk.analysis import Portfolios, analyse
from backtest.api.risk.coverage import Coverage, cover, prepared_for, refuse, universe_at, unpriced
from backtest.api.risk.files import RiskFiles
from backtest.api.risk.models import Model, model_of
from backtest.core.errors import DataError, EstimationError, SettingsError, first_few
from backtest.core.options import takes
from backtest.core.time.months import day_name
from backtest.data.panel import Panel, PanelSource, as_panel
from backtest.data.readers.user_tables.holdings import read_holdings
from backtest.data.store.eligibility import DELISTED
from backtest.engine.forecasts.forecasts import FAILURES
from backtest.engine.job import Job
from backtest.engine.market.given import GivenWeights
from backtest.engine.prepare.preparation import name_strategies
from backtest.engine.settings import NOT_FOR_RISK, Execution, Settings, files_read
from backtest.engine.work.single import forecast_on_only_date
from backtest.strategies.naming import StrategyChoice
from backtest.strategies.strategy import Strategy

log = logging.getLogger("backtest")

_STALE_DAYS = 35  # an index publishes its weights at least monthly

Weights: TypeAlias = pd.DataFrame | pd.Series | dict | str | Path


@takes(Settings, Execution, without=NOT_FOR_RISK)
def risk(
    data: PanelSource,
    strategy: StrategyChoice,
    *,
    holdings: Weights,
    benchmark: Weights | None = None,
    date: str | None = None,
    out: str | Path | None = None,
    covariance: str | Path | None = None,
    breakdown: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The forecast risk of the holdings at `date`, by default the end of the data, and where it comes from.

    Returns a row for each strategy and position: date, asset, weight, risk_share, strategy and note. A benchmark adds
    benchmark_weight, active_weight and active_risk_share. Shares are of variance, and sum to 1.

    Its `attrs` have the first strategy's `predicted_sd` and `tracking_error` for a year, `beta` to the benchmark,
    `market_beta`, `groups`, and `value_at_risk_95` and the like for one period. `models` has those by strategy.
    There are also `factors` and `crises`. docs/risk.md defines each.

    Args:
        strategy: one or several estimators that give a covariance, as for `run`.
        holdings: weights or values by asset.
        benchmark: weights by asset, with or without dates.
        out, covariance, breakdown: CSV files for the rows, the positions' annual covariance, and the `attrs`.
        report: a file for one page with figures: .pdf, .html, .png or .svg.
    """
    settings = Settings.among(options)
    execution = Execution.among(options)
    panel = as_panel(data)
    chosen = _estimators(strategy, settings, execution)
    inputs = files_read(settings, execution, holdings, benchmark, *(file for one, _ in chosen for file in one.files))
    files = RiskFiles.checked(out, covariance, breakdown, report, overwrite, inputs)
    if covariance and len(chosen) > 1:
        raise SettingsError("--covariance writes one matrix. Name one strategy, or drop it.")

    with _each_note_once():
        coverage, positions = _positions(panel, holdings, benchmark, settings, execution, date)
        models = {
            one.label: _model(panel, {one.label: item}, coverage, settings, execution, date) for one, item in chosen
        }
        table = analyse(panel, coverage, positions, models, settings.factors)
    listed = coverage.names.isin(table["asset"])
    first = next(iter(models.values())).matrix[np.ix_(listed, listed)]
    files.write(table, pd.DataFrame(first, coverage.names[listed], coverage.names[listed]))
    return table


def _estimators(choice: StrategyChoice, settings: Settings, execution: Execution) -> list[tuple[Strategy, Any]]:
    """Each strategy with the text or the object that names it."""
    if choice is None or len(settings.top) > 1:
        raise SettingsError("risk takes at least one strategy, and at most one --top.")
    if isinstance(choice, Mapping):
        items = list(choice.values())
    else:
        items = list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        choice = items
    objects = (item for item in items if not isinstance(item, str))
    strategies = name_strategies(choice, execution.plugins, settings)
    for one in strategies:
        if one.estimator.gives == "weights":
            raise SettingsError(f"{one.label} gives weights and no covariance. Use one that does, such as nl-lw.")
    return [(one, one.text or next(objects)) for one in strategies]


def _positions(
    panel: Panel, holdings: Any, benchmark: Any, settings: Settings, execution: Execution, date: str | None
) -> tuple[Coverage, Portfolios]:
    read = read_holdings(_as_table(holdings), panel.assets, decimal=settings.decimal, date_order=settings.date_order)
    held = pd.Series(read.weights.to_numpy(), panel.assets.searchsorted(read.weights.index.to_numpy(object)))
    held = held[held != 0].sort_index()
    if held.empty:
        raise DataError("The holdings are all cash, which has no risk to explain.")

    universe = universe_at(panel, settings, execution, date)
    codes = np.union1d(universe, held.index)
    prepared = prepared_for(panel, codes, settings, execution, date)
    refuse(unpriced(panel, prepared, held.index.to_numpy()), "the holdings")
    index_weights = None
    if benchmark is not None:
        history = GivenWeights.read(_as_table(benchmark), panel.assets, settings, is_benchmark=True)
        index = _benchmark_at(history, prepared.job)
        prepared = prepared_for(panel, np.union1d(codes, index.index), settings, execution, date)
        index = _still_listed(index, unpriced(panel, prepared, index.index.to_numpy()), panel)
        codes = np.union1d(codes, index.index)
        index_weights = index.reindex(codes, fill_value=0.0).to_numpy()
    positions = Portfolios(held.reindex(codes, fill_value=0.0).to_numpy(), index_weights, read.value)
    return cover(prepared, codes, universe), positions


def _as_table(given: Any) -> Any:
    return pd.Series(given, dtype=float) if isinstance(given, Mapping) else given


def _benchmark_at(history: GivenWeights, job: Job) -> pd.Series:
    """Weights by code."""
    stop = job.universe.stops[0]
    known = history.known_at(stop, job.market.trading_days)
    if known is None:
        day = job.timing.of_ledger.name(stop.day)
        raise DataError(f"The benchmark has no weights by {day}. Give earlier ones, or a later --date.")
    dated = history.days[history.days <= stop.known]
    if history.is_dated and len(dated) and stop.day - dated[-1] > _STALE_DAYS:
        log.warning(f"The benchmark's latest weights are of {day_name(dated[-1])}, and are used as they stood then.")
    codes, weights = known
    return pd.Series(weights, codes)


def _still_listed(index: pd.Series, reasons: dict[str, str], panel: Panel) -> pd.Series:
    """A benchmark's member that has been delisted since its weights were given leaves its weight to the rest."""
    refuse({name: why for name, why in reasons.items() if why != DELISTED}, "the benchmark's assets")
    listed = index[~np.isin(panel.assets[index.index], list(reasons))]
    if reasons and listed.sum() <= 0:
        refuse(reasons, "the benchmark's assets")
    if reasons:
        names = first_few(reasons, len(reasons))
        lost = index.sum() - listed.sum()
        log.info(f"{lost:.1%} of the benchmark was delisted, and the rest take its weight: {names}.")
        listed *= index.sum() / listed.sum()
    return listed


def _model(
    panel: Panel, choice: StrategyChoice, coverage: Coverage, settings: Settings, execution: Execution, date: str | None
) -> Model:
    _, prepared = prepare_at(panel, choice, settings, execution, date, coverage.codes[coverage.is_modelled])
    try:
        made = forecast_on_only_date(prepared.job, jobs=execution.jobs)
    except EstimationError as error:
        raise EstimationError(
            f"{error} It was shown the universe as well as the holdings; --assets or --top narrows the universe."
        ) from error
    try:
        return model_of(made, coverage)
    except FAILURES as error:
        raise prepared.job.failure(prepared.job.places[0], error) from error


@contextmanager
def _each_note_once() -> Iterator[None]:
    """The date is prepared several times, and each would say the same of the data."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        was_said = message in said
        said.add(message)
        return not was_said

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
