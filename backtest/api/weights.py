"""The portfolio to hold at one date, its risk, and the trades that lead to it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.api.holdings import Holdings, read_holdings, reasons_to_sell
from backtest.core.errors import DataError, EstimationError, SettingsError, first_few
from backtest.core.options import takes
from backtest.core.output.folders import refuse_existing
from backtest.core.output.spreadsheets import save_csv
from backtest.core.time.calendar import month_of_day, timestamps
from backtest.core.time.months import days_of, last_day, month_name, parse_day, parse_month
from backtest.core.time.spans import MONTH
from backtest.core.units import BASIS_POINT
from backtest.data.panel import Panel, PanelSource, as_panel
from backtest.engine.backtest import backtest
from backtest.engine.forecasts.decisions import decide
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.forecasts.windows import WindowSource
from backtest.engine.job import Book, Job
from backtest.engine.market.returns import RISK_FREE, MissingFactors
from backtest.engine.market.timing import frequencies_of
from backtest.engine.prepare.preparation import Prepared, name_strategies, prepare
from backtest.engine.record.run_record import bias_labels
from backtest.engine.record.tabulation import UNKNOWN_GROUP
from backtest.engine.settings import ONLY_FOR_RUNS, Execution, Settings, files_read
from backtest.engine.work.budget import affordable_jobs
from backtest.execution.pool import one_thread
from backtest.strategies.covariance import Covariance
from backtest.strategies.forecast import for_every_asset, forecast
from backtest.strategies.portfolio.rules import risk_shares
from backtest.strategies.screens.screen import Screen

log = logging.getLogger("backtest")

_NO_TRADE = 1e-12
_MOST_GROUPS = 50  # an attribute with more is no summary


@takes(Settings, Execution, without=ONLY_FOR_RUNS)
def weights(
    data: PanelSource,
    strategy: Any,
    *,
    date: str | None = None,
    holdings: pd.Series | str | Path | None = None,
    out: str | Path | None = None,
    covariance: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The weights that `run` would hold at `date`, by default the end of the data.

    Returns date, asset, weight and risk_share, which is w_i (Sw)_i / w'Sw. Its `attrs` hold `predicted_sd`, for a
    year, and `groups`: the weight and risk share of each group of each text attribute.

    Args:
        holdings: weights by asset, or a file of weights or values. They add the columns `held`, `trade` and `reason`,
            and `turnover` and `cost` to `attrs`. A cost-aware rule trades from them or, without them, from where a
            backtest begun at `start` would stand.
        out, covariance: CSV files for the table, and for the annualised covariance.
    """
    settings, execution, panel = Settings.among(options), Execution.among(options), as_panel(data)
    chosen = name_strategies(strategy, execution.plugins, settings)
    if len(chosen) > 1 or len(settings.top) > 1:
        raise SettingsError("weights takes one strategy and one --top.")
    if covariance and chosen[0].estimator.gives == "weights":
        raise SettingsError(f"{chosen[0].label} gives weights and no covariance. Drop --covariance.")
    if out and covariance and Path(out).resolve() == Path(covariance).resolve():
        raise SettingsError("--out and --covariance name the same file.")
    inputs = [*files_read(settings, execution, holdings), *chosen[0].files]
    for file in filter(None, (out, covariance)):
        refuse_existing(Path(file), overwrite, inputs)

    held = None if holdings is None else read_holdings(holdings, panel)
    day = _day_of(date, panel, settings)
    panel, prepared = _prepare(panel, strategy, settings, execution, day, "factors" in chosen[0].estimator.needs)
    job, stop = prepared.job, prepared.job.universe.stops[0]
    reasons = {} if held is None else reasons_to_sell(held.weights, prepared, panel, stop)
    for note in [*prepared.notes, *_stopped_lately(prepared)]:
        log.info(note)
    target, matrix, screen = _portfolio(job, held)
    if held is None and (job.rule.trade_penalty or settings.rebalance != MONTH):
        target = _replayed(panel, strategy, settings, execution, job, target)

    table = _with_risk(job, target, matrix)
    if held is not None:
        reasons |= dict.fromkeys(target.index[screen.group < 0], "is halted, stale or under a takeover bid")
        table = _with_trades(job, table, held, reasons)
    attrs, table = table.attrs, table.rename_axis("asset").reset_index()
    table.insert(0, "date", timestamps(np.array([stop.day]))[0])
    if labels := bias_labels(panel.provenance.caveats):
        table["caveat"] = "; ".join(labels)
    table.attrs = attrs
    if out:
        save_csv(table, out, overwrite, inputs)
    if covariance and matrix is not None:
        save_csv(matrix.rename_axis("asset").reset_index(allow_duplicates=True), covariance, overwrite, inputs)
    return table


def _day_of(date: str | None, panel: Panel, settings: Settings) -> int:
    """A month means its end. So does a day, unless the portfolio is formed on days or weeks."""
    if date is None:
        return int(last_day(panel.last_month))
    is_by_month = (settings.frequency or frequencies_of(panel)[0]) == "monthly" and settings.rebalance.unit in "my"
    return int(last_day(parse_month(date))) if is_by_month else parse_day(date)


def _prepare(
    panel: Panel, strategy: Any, settings: Settings, execution: Execution, day: int, needs_factors: bool
) -> tuple[Panel, Prepared]:
    """Factor files lag prices. A strategy that can do without them then sees raw returns."""
    try:
        return panel, prepare(panel, strategy, execution.plugins, settings, day)
    except MissingFactors as error:
        if needs_factors or error.last_known is None:
            latest = "" if error.last_known is None else f", or use --date {month_name(error.last_known)}"
            raise DataError(f"{error.lack}, which this window needs. Import factors that cover it{latest}.") from None
        log.info(f"{error.lack}, so the estimate uses no factors, and returns that are not in excess of {RISK_FREE}.")
    bare = replace(panel, factors=panel.factors[[]], fine_factors=panel.fine_factors[[]])
    return bare, prepare(bare, strategy, execution.plugins, replace(settings, factors=None), day)


def _stopped_lately(prepared: Prepared) -> list[str]:
    """A file that is a month out of date looks like an asset that has died."""
    rows, month = prepared.loader.monthly_rows, prepared.job.universe.stops[0].month
    is_last = rows.ends_asset() & (rows.time == month - 1) & ~rows["delisted"] & rows["eligible"] & rows["member"]
    names = rows.names[rows.asset[is_last]]
    text = f"Left out, since their returns stop in {month_name(month - 1)}: {first_few(names, len(names))}."
    return [text] if len(names) else []


def _portfolio(job: Job, held: Holdings | None) -> tuple[pd.Series, pd.DataFrame | None, Screen]:
    """Weights, and the annual covariance of all the assets if the strategy has one."""
    affordable_jobs(job, 1)
    formation, strategy, top = job.universe.formations[0], job.strategies[0], job.settings.sizes[0]
    source, facts = WindowSource(job, formation, top, job.timing.window_specs[0]), facts_of(job, formation, top)
    names = pd.Index(facts.assets, dtype="str")
    with one_thread():
        try:
            window, screen = source.seen_by(strategy)
            estimate = forecast(strategy, window)
            decision = decide(job, estimate, replace(facts, screen=screen), window.per_year, None)
            decision.settle(None if held is None else held.weights.reindex(names, fill_value=0.0).to_numpy())
            whole = for_every_asset(estimate, source.whole.returns, screen)
        except (EstimationError, np.linalg.LinAlgError) as error:
            raise EstimationError(job.failure((0, Book(0, top)), error)) from error
        matrix = pd.DataFrame(whole.matrix() * window.per_year, names, names) if isinstance(whole, Covariance) else None
    if decision.repair:
        log.info(f"The covariance was repaired (by {decision.repair:.0%}).")
    if len(hidden := names[screen.group < 0]):
        log.info(f"Halted, stale or under a takeover bid, and so given no weight: {first_few(hidden, len(hidden))}.")
    return pd.Series(decision.weights, names), matrix, screen


def _replayed(
    panel: Panel, strategy: Any, settings: Settings, execution: Execution, job: Job, fresh: pd.Series
) -> pd.Series:
    """Where a backtest stands on the job's date. If one could only just begin, that is the `fresh` portfolio."""
    stop = job.universe.stops[0]
    month = month_of_day(stop.day)
    filled = [
        job.timing.calendars[window_spec.frequency].ends[window_spec.periods - 1]
        for window_spec in (job.timing.window_spec, *job.timing.window_specs)
    ]
    if month <= (month_of_day(max(filled)) if settings.start is None else parse_month(settings.start) - 1):
        return fresh
    past = backtest(panel, strategy, replace(job.settings, end=month_name(month)), execution).weights
    past = past[days_of(past["date"]) <= stop.day]
    return past[past["date"] == past["date"].max()].set_index("asset")["weight"] if len(past) else fresh


def _with_risk(job: Job, target: pd.Series, matrix: pd.DataFrame | None) -> pd.DataFrame:
    """Holdings that have drifted out of the universe have no forecast, and then neither has the portfolio."""
    table = target.to_frame("weight").assign(risk_share=np.nan)
    predicted_sd = np.nan
    if matrix is not None and target.index[target != 0].isin(matrix.index).all():
        held = target.reindex(matrix.index, fill_value=0.0)
        shares = pd.Series(risk_shares(matrix.to_numpy(), held.to_numpy()), matrix.index)
        table["risk_share"] = shares.reindex(table.index, fill_value=0.0)
        predicted_sd = float(np.sqrt(held @ matrix @ held))
    groups = {}
    for name, values in _attributes(job, table.index).items():
        if job.market.attributes.is_text(name) and len(set(values)) <= _MOST_GROUPS:
            sums = table.groupby(pd.Series(values, table.index).fillna(UNKNOWN_GROUP)).sum(min_count=1)
            groups[name] = sums.to_dict("index")
    table.attrs = {"predicted_sd": predicted_sd, "groups": groups}
    return table


def _with_trades(job: Job, table: pd.DataFrame, held: Holdings, reasons: dict[str, str]) -> pd.DataFrame:
    attrs, universe, settings = table.attrs, table.index, job.settings
    table = table.join(held.weights.rename("held"), how="outer").fillna({"weight": 0.0, "held": 0.0})
    if table["risk_share"].notna().any():
        table["risk_share"] = table["risk_share"].fillna(0.0)
    table["trade"] = (table["weight"] - table["held"]).where(lambda trade: trade.abs() > _NO_TRADE, 0.0)
    if held.value is not None:
        table["trade_value"] = table["trade"] * held.value
    outside = "is not among the largest" if settings.top else "was not drawn"
    table["reason"] = [
        "" if weight or not had else reasons.get(name, "" if name in universe else outside)
        for name, weight, had in zip(table.index, table["weight"], table["held"], strict=True)
    ]
    table = table[(table["weight"] != 0) | (table["held"] != 0)]
    traded = table["trade"][table["trade"] != 0].abs()
    costs = _attributes(job, traded.index)[settings.cost_attribute] if settings.cost_attribute else settings.cost_bps
    if len(lacking := traded.index[~(traded * costs >= 0)]):
        raise DataError(f"These traded assets have no {settings.cost_attribute}: {first_few(lacking, len(lacking))}.")
    cost = float((traded * costs).sum() * BASIS_POINT)
    table.attrs = attrs | {"turnover": float(traded.sum()), "cost": cost, "value": held.value}
    return table


def _attributes(job: Job, names: pd.Index) -> dict[str, Any]:
    codes = job.market.names.searchsorted(names.to_numpy(object))
    return job.market.attributes.known_on(job.universe.stops[0].known, codes)
