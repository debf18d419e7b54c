"""The tables of a run, from its ledgers."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from backtest.core.arrays import Ints
from backtest.core.time.calendar import timestamps
from backtest.core.time.months import month_of
from backtest.data.panel import Panel
from backtest.engine.forecasts.choices import choices_of
from backtest.engine.forecasts.diagnostics import GRID
from backtest.engine.job import Book, Job
from backtest.engine.ledger.accounting import Account
from backtest.engine.ledger.ledger import Ledger
from backtest.engine.ledger.statements import Periods, compounded, score_columns, scores_by_month
from backtest.engine.market import factors
from backtest.engine.record.run_record import FIT_COLUMNS, RESPONSE_COLUMNS

UNKNOWN_GROUP = "(unknown)"
_MOST_GROUPS = 250  # an attribute with more is a name, not a grouping


def tabulate(panel: Panel, job: Job, ledgers: dict[Book, Ledger], accounts: dict[Book, Account]) -> dict[str, pa.Table]:
    """By name. Those that would be empty are left out."""
    own = Periods(job, job.timing.of_run)
    months = Periods(job, job.timing.calendars["monthly"])
    is_monthly = job.timing.window_spec.frequency == "monthly"
    ledger_per_year = job.timing.of_ledger.per_year
    names = pa.array(job.market.names, pa.string())
    parts: dict[str, list[pa.Table]] = {
        name: [] for name in ("returns", "monthly-returns", "weights", "movers", "choices", "fits", "responses")
    }
    for book, ledger in ledgers.items():
        scores = score_columns(job, ledger, book.top, own) if job.settings.score else {}
        parts["returns"].append(
            _table(job, book, own.dates, compounded(accounts[book].columns, own, ledger_per_year) | scores)
        )
        if not is_monthly:
            columns = compounded(accounts[book].columns, months, ledger_per_year) | scores_by_month(
                scores, month_of(own.dates)
            )
            parts["monthly-returns"].append(_table(job, book, months.dates, columns))
        parts["weights"].append(_weights(job, book, ledger, names))
        parts["movers"].append(_movers(job, book, accounts[book], names))
        parts["choices"] += _choices(job, book, ledger)
        if "responses" in ledger.decisions[0].details:
            parts["fits"].append(_fits(job, book, ledger, names))
            parts["responses"].append(_responses(job, book, ledger))
    parts["exposures"] = _exposures(job, ledgers)
    tables = {name: pa.concat_tables(part) for name, part in parts.items() if part}
    return tables | _factor_tables(panel, job, own, None if is_monthly else months)


def _table(job: Job, book: Book, days: Ints, columns: dict[str, Any]) -> pa.Table:
    labels = pa.array([strategy.label for strategy in job.strategies], pa.string())
    strategy = pa.DictionaryArray.from_arrays(np.full(len(days), book.strategy, "int32"), labels)
    sizes = pa.repeat(pa.scalar(book.top, pa.int64()), len(days))
    return pa.table({"date": timestamps(days), "strategy": strategy, "top": sizes, **columns})


def _weights(job: Job, book: Book, ledger: Ledger, names: pa.Array) -> pa.Table:
    held = ledger.holdings
    days = np.repeat([one.stop.day for one in held], [len(one.assets) for one in held])
    assets = pa.DictionaryArray.from_arrays(np.concatenate([one.assets for one in held]), names)
    return _table(job, book, days, {"asset": assets, "weight": np.concatenate([one.weights for one in held])})


def _movers(job: Job, book: Book, account: Account, names: pa.Array) -> pa.Table:
    movers = account.movers
    columns = {
        "asset": pa.DictionaryArray.from_arrays(movers.assets, names),
        "asset_return": movers.returns.astype(np.float32),
        "contribution": movers.contributions.astype(np.float32),
    }
    return _table(job, book, job.timing.of_ledger.dates[movers.periods], columns)


def _choices(job: Job, book: Book, ledger: Ledger) -> list[pa.Table]:
    """The shares of a combination's members, and whatever an estimator records."""
    choices = [choices_of(decision) for decision in ledger.decisions]
    if not any(choices):
        return []
    days = np.repeat([one.stop.day for one in job.universe.formations], [len(one) for one in choices])
    names = pa.array([name for one in choices for name in one], pa.string())
    values = np.array([value for one in choices for value in one.values()], float)
    return [_table(job, book, days, {"name": names, "value": values})]


def _fits(job: Job, book: Book, ledger: Ledger, names: pa.Array) -> pa.Table:
    formations = job.universe.formations
    details = [one.details for one in ledger.decisions]
    shown = [formation.held(book.top)[one["shown"]] for formation, one in zip(formations, details, strict=True)]
    days = np.repeat([one.stop.day for one in formations], list(map(len, shown)))
    numbers = {name: np.concatenate([one[name] for one in details]).astype(float) for name in FIT_COLUMNS[3:]}
    assets = pa.DictionaryArray.from_arrays(np.concatenate(shown), names)
    return _table(job, book, days, {"asset": assets, **numbers}).drop_columns("top")


def _responses(job: Job, book: Book, ledger: Ledger) -> pa.Table:
    names = job.market.returns[job.timing.window_specs[book.strategy].frequency].factor_names
    values = np.array([one.details["responses"] for one in ledger.decisions])
    formation, factor, point = np.indices(values.shape[:3]).reshape(3, -1)
    days = np.array([one.stop.day for one in job.universe.formations])[formation]
    quantiles = dict(zip(RESPONSE_COLUMNS[4:], values.reshape(len(days), -1).T, strict=True))
    return _table(job, book, days, {"factor": np.array(names)[factor], "z": GRID[point], **quantiles}).drop_columns(
        "top"
    )


def _exposures(job: Job, ledgers: dict[Book, Ledger]) -> list[pa.Table]:
    """At each formation: the summed weight of each group of a text attribute, and w'x of a numeric one."""
    attributes = job.market.attributes
    formations = job.universe.formations
    if not attributes.names:
        return []
    known = [attributes.known_on(one.stop.known, one.assets) for one in formations]
    dates = np.repeat(np.arange(len(formations)), [len(one.assets) for one in formations])
    ranks = np.concatenate([one.ranks for one in formations])
    days = np.array([one.stop.day for one in formations])
    tables = []
    for name in attributes.names:
        values = np.concatenate([one[name] for one in known])
        codes = np.zeros(len(values), int)
        groups = np.array([""])
        if attributes.is_text(name):
            codes, groups = pd.factorize(np.where(pd.isna(values), UNKNOWN_GROUP, values), sort=True)
            values = np.ones(len(codes))
        if len(groups) > _MOST_GROUPS:
            continue
        cells = np.arange(len(days) * len(groups))
        labels = {
            "attribute": pa.repeat(name, len(cells)),
            "group": pa.array(groups, pa.string()).take(cells % len(groups)),
        }
        for book, ledger in ledgers.items():
            held = slice(None) if book.top is None else ranks < book.top
            weights = np.concatenate([one.weights for one in ledger.decisions])
            amounts = np.where(weights == 0, 0.0, weights * values[held])
            exposure = np.bincount((dates * len(groups) + codes)[held], amounts, len(cells))
            tables.append(_table(job, book, days.repeat(len(groups)), labels | {"exposure": exposure}))
    return tables


def _factor_tables(panel: Panel, job: Job, own: Periods, months: Periods | None) -> dict[str, pa.Table]:
    """Every factor of the store, over the run's own periods, so that alphas need no store."""
    timing = job.timing
    stops = job.universe.stops
    monthly = job.timing.calendars["monthly"]
    by_month = factors.on_calendar(panel, monthly, monthly)
    if months is None:
        found = {"factor-returns": (own, by_month.iloc[own.numbers])}
    else:
        fine = factors.on_calendar(panel, timing.of_ledger, timing.of_ledger).iloc[stops[0].elapsed : stops[-1].elapsed]
        found = {
            "factor-returns": (
                own,
                factors.compounded(fine, own.numbers.searchsorted(own.of_ledger), len(own.numbers)),
            ),
            "monthly-factor-returns": (months, by_month.iloc[months.numbers]),
        }
    return {
        name: pa.table({"date": timestamps(periods.dates), **{str(key): table[key].to_numpy() for key in table}})
        for name, (periods, table) in found.items()
        if len(table.columns)
    }
