"""The tables of a run, from its tracks."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa

from backtest.core.time.calendar import timestamps
from backtest.core.time.months import month_of
from backtest.data.panel import Panel
from backtest.engine.forecasts.choices import choices_of
from backtest.engine.forecasts.diagnostics import GRID
from backtest.engine.job import Job
from backtest.engine.ledger.statements import Periods, over_periods, score_columns, scores_by_month
from backtest.engine.market import factors
from backtest.engine.record.exposures import exposures
from backtest.engine.record.risk_forecasts import risk_forecasts
from backtest.engine.record.run_record import FIT_COLUMNS, RESPONSE_COLUMNS
from backtest.engine.record.tracks import Track


def tabulate(panel: Panel, job: Job, tracks: list[Track]) -> dict[str, pa.Table]:
    """By name. Those that would be empty are left out."""
    own = Periods(job, job.timing.of_run)
    months = Periods(job, job.timing.calendars["monthly"])
    is_monthly = job.timing.window_spec.frequency == "monthly"
    ledger_per_year = job.timing.of_ledger.per_year
    names = pa.array(job.market.names, pa.string())
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for track in tracks:
        scores = score_columns(job, track.decisions, track.top, own) if job.settings.score else {}
        columns = over_periods(track.account.columns, own, ledger_per_year)
        parts["returns"].append(track.table(own.dates, columns | scores))
        if not is_monthly:
            columns = over_periods(track.account.columns, months, ledger_per_year)
            monthly_scores = scores_by_month(scores, month_of(own.dates))
            parts["monthly-returns"].append(track.table(months.dates, columns | monthly_scores))
        parts["weights"].append(_weights(track, names))
        parts["movers"].append(_movers(job, track, names))
        parts["choices"] += _choices(job, track)
        if track.decisions and "responses" in track.decisions[0].details:
            parts["fits"].append(_fits(job, track, names))
            parts["responses"].append(_responses(job, track))
    parts["exposures"] = exposures(job, tracks)
    parts["risk-forecasts"] = risk_forecasts(job, tracks, own)
    tables = {name: pa.concat_tables(part) for name, part in parts.items() if part}
    return tables | _factor_tables(panel, job, own, None if is_monthly else months)


def _weights(track: Track, names: pa.Array) -> pa.Table:
    held = track.holdings
    days = np.repeat([one.stop.day for one in held], [len(one.assets) for one in held])
    assets = pa.DictionaryArray.from_arrays(np.concatenate([one.assets for one in held]).astype("int32"), names)
    return track.table(days, {"asset": assets, "weight": np.concatenate([one.weights for one in held])})


def _movers(job: Job, track: Track, names: pa.Array) -> pa.Table:
    movers = track.account.movers
    columns = {
        "asset": pa.DictionaryArray.from_arrays(movers.assets.astype("int32"), names),
        "asset_return": movers.returns.astype(np.float32),
        "contribution": movers.contributions.astype(np.float32),
    }
    return track.table(job.timing.of_ledger.dates[movers.periods], columns)


def _choices(job: Job, track: Track) -> list[pa.Table]:
    """The shares of a combination's members, and whatever an estimator records."""
    choices = [choices_of(decision) for decision in track.decisions]
    if not any(choices):
        return []
    days = np.repeat([one.stop.day for one in job.universe.formations], [len(one) for one in choices])
    names = pa.array([name for one in choices for name in one], pa.string())
    values = np.array([value for one in choices for value in one.values()], float)
    return [track.table(days, {"name": names, "value": values})]


def _fits(job: Job, track: Track, names: pa.Array) -> pa.Table:
    formations = job.universe.formations
    details = [one.details for one in track.decisions]
    shown = [formation.held(track.top)[one["shown"]] for formation, one in zip(formations, details, strict=True)]
    days = np.repeat([one.stop.day for one in formations], list(map(len, shown)))
    measures = [name for name in FIT_COLUMNS if name not in ("date", "strategy", "asset")]
    numbers = {name: np.concatenate([one[name] for one in details]).astype(float) for name in measures}
    assets = pa.DictionaryArray.from_arrays(np.concatenate(shown), names)
    return track.table(days, {"asset": assets, **numbers}).drop_columns("top")


def _responses(job: Job, track: Track) -> pa.Table:
    assert track.book is not None
    names = job.market.returns[job.timing.window_specs[track.book.strategy].frequency].factor_names
    values = np.array([one.details["responses"] for one in track.decisions])  # (trades, factors, points, quantiles)
    trade, factor, point = np.indices(values.shape[:-1]).reshape(3, -1)
    days = np.array([one.stop.day for one in job.universe.formations])[trade]
    quantiles = dict(zip(RESPONSE_COLUMNS[-values.shape[-1] :], values.reshape(len(days), -1).T, strict=True))
    columns = {"factor": np.array(names)[factor], "z": GRID[point], **quantiles}
    return track.table(days, columns).drop_columns("top")


def _factor_tables(panel: Panel, job: Job, own: Periods, months: Periods | None) -> dict[str, pa.Table]:
    """Every factor of the store, over the run's own periods, so that alphas need no store."""
    monthly = job.timing.calendars["monthly"]
    by_month = factors.on_calendar(panel, monthly, monthly)
    if not len(by_month.columns) and panel.fine_factors.empty:
        return {}
    if months is None:
        return _dated("factor-returns", own, by_month.iloc[own.numbers])
    ledger = job.timing.of_ledger
    stops = job.universe.stops
    fine = factors.on_calendar(panel, ledger, ledger).iloc[stops[0].elapsed : stops[-1].elapsed]
    by_period = factors.compounded(fine, own.numbers.searchsorted(own.of_ledger), len(own.numbers))
    in_months = by_month.iloc[months.numbers]
    return _dated("factor-returns", own, by_period) | _dated("monthly-factor-returns", months, in_months)


def _dated(name: str, periods: Periods, table: pd.DataFrame) -> dict[str, pa.Table]:
    columns = {str(factor): table[factor].to_numpy() for factor in table}
    return {name: pa.table({"date": timestamps(periods.dates), **columns})} if columns else {}
