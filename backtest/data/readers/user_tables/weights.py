"""Histories of weights: a portfolio that was chosen elsewhere, or a benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.data.options import DateOrder, Decimal
from backtest.data.readers.user_tables.amounts import AMOUNT_ROLES, MONEY, WEIGHT, WEIGHT_UNIT, WEIGHT_WORDS
from backtest.data.readers.user_tables.positions import CASH, POSITION_ROLES, Positions, read_positions
from backtest.data.readers.user_tables.roles import Roles
from backtest.data.readers.user_tables.table import Source, TieBreaks, read_source
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.rows import codes_in

_WEIGHTS_ROLES: Roles = {
    **POSITION_ROLES,
    WEIGHT: (*AMOUNT_ROLES[WEIGHT], f"(target|model){WEIGHT_WORDS}{WEIGHT_UNIT}"),
}
_BENCHMARK_ROLES: Roles = {
    **POSITION_ROLES,
    WEIGHT: (f"(benchmark|bench|bmk?|index)({WEIGHT_WORDS}{WEIGHT_UNIT}|pct)", *AMOUNT_ROLES[WEIGHT]),
    MONEY: (*AMOUNT_ROLES[MONEY], "(float|index)?(mcap|m(ar)?ke?tcap(itali[sz]ation)?)(usd)?"),
}
# How far a total may lie from 1 through rounding. Published index weights miss by a few tenths of a percent.
_LEAST_TOLERANCE = 0.005
_MOST_TOLERANCE = 0.05
_MOST_DIGITS = 6  # finer rounding is within the least tolerance


@dataclass(frozen=True)
class WeightHistory:
    """A whole portfolio on each of D dates. A date's weights and its cash sum to 1.

    Attributes:
        days: (D,) rising day numbers, as the table has them. An undated benchmark has the one day ALWAYS.
        assets: (K,) rising positions among the store's assets.
        weights: (D, K) fractions, 0 where an asset is not listed.
        cash: (D,) fractions.
    """

    source: str
    days: Ints
    assets: Ints
    weights: Floats
    cash: Floats


def read_weights(
    source: Source, known: Sequence[str] | Names, *, decimal: Decimal | None = None, date_order: DateOrder | None = None
) -> WeightHistory:
    """From a long or wide table with dates, for a store of the `known` assets."""
    history = _read(source, "weights", _WEIGHTS_ROLES, known, TieBreaks(decimal, date_order))
    if history.days[0] == ALWAYS:
        raise DataError(f"{history.source} needs a column 'date', with the day on which each weight was chosen.")
    return history


def read_benchmark(
    source: Source, known: Sequence[str] | Names, *, decimal: Decimal | None = None, date_order: DateOrder | None = None
) -> WeightHistory:
    """As `read_weights`, except that dates may be left out, and market caps may stand for weights."""
    return _read(source, "benchmark", _BENCHMARK_ROLES, known, TieBreaks(decimal, date_order))


def _read(source: Source, what: str, roles: Roles, known: Sequence[str] | Names, ties: TieBreaks) -> WeightHistory:
    positions = read_source(source, what, lambda sheet: read_positions(sheet, roles, known, ties))
    days, day_at = np.unique(positions.days, return_inverse=True)
    is_cash = positions.assets == CASH
    assets, asset_at = np.unique(codes_in(known, positions.assets[~is_cash]), return_inverse=True)
    weights = np.zeros((len(days), len(assets)))
    np.add.at(weights, (day_at[~is_cash], asset_at), positions.amounts[~is_cash])
    cash = np.bincount(day_at[is_cash], positions.amounts[is_cash], len(days))
    has_begun = np.logical_or.accumulate(weights.any(axis=1) | (cash != 0))  # a history may open with rows of zeros
    if not weights.any():
        raise DataError(f"{positions.source} gives no asset a weight.")
    days = days[has_begun]
    weights = weights[has_begun]
    cash = cash[has_begun]
    totals = weights.sum(axis=1) + cash
    _refuse_wrong_totals(positions, days, totals, np.count_nonzero(weights, axis=1) + (cash != 0))
    return WeightHistory(positions.source, days.astype("int32"), assets, weights / totals[:, None], cash / totals)


def _refuse_wrong_totals(positions: Positions, days: Ints, totals: Floats, counts: Ints) -> None:
    """A total far from 1 may as well mean missing rows as cash, so the table must say which."""
    if positions.is_money:
        is_wrong = totals <= 0
        rule = "Values must add up to more than zero"
    else:
        rounding = counts * _rounding_step(positions.amounts) / 2
        tolerance = np.clip(rounding, _LEAST_TOLERANCE, _MOST_TOLERANCE)
        is_wrong = np.abs(totals - 1).round(_MOST_DIGITS) > tolerance
        rule = "Each date must list the whole portfolio, which sums to 1 or 100%"
    if is_wrong.any():
        sums = (
            f"{total:.6g}" + ("" if day == ALWAYS else f" on {day_name(day)}")
            for day, total in zip(days[is_wrong], totals[is_wrong], strict=True)
        )
        raise DataError(
            f"{positions.source} sums to {first_few(sums, int(is_wrong.sum()), 3)}. {rule}. "
            f"List any rest as 'cash', which is negative for a loan.{positions.hint}"
        )


def _rounding_step(fractions: Floats) -> float:
    """0.01 for whole percentages, and so on."""
    for digits in range(1, _MOST_DIGITS):
        if np.allclose(fractions, fractions.round(digits), rtol=0, atol=10.0**-_MOST_DIGITS / 10):
            return 10.0**-digits
    return 10.0**-_MOST_DIGITS
