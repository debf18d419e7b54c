"""Index membership, tested when a portfolio is formed and never used to drop returns."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.known import counts_from
from backtest.core.time.months import day_name, first_day, last_day, month_name, parse_day, parse_month
from backtest.core.time.trading_days import last_trading_days
from backtest.data.audit.cells import Audit
from backtest.data.identifiers import matched
from backtest.data.options import ImportOptions
from backtest.data.store.provenance import SURVIVORSHIP_BIASED, Record
from backtest.data.store.rows import Rows, distinct

OPEN_END = 2**30  # the last day of a spell that has not ended


def membership(
    monthly: Rows, fine: Rows | None, spells: Rows, options: ImportOptions, record: Record
) -> tuple[Flags, Flags | None]:
    """For the monthly rows, and for the fine ones if it is point in time. Spells are dated at their start."""
    source = " with ".join(path.name for path in options.members)
    first = int(monthly.time.min())
    last = int(monthly.time.max())
    since = int(first_day(first))
    until = int(last_day(last))
    if options.members_on:
        since = until = _day_of(options.members_on)
    spells = spells.take((spells.time <= until) & (spells["end"] >= since))
    if not len(spells):
        raise DataError(f"{source} has no member from {day_name(since)} to {day_name(until)}. Check its dates.")
    spells = matched(spells, monthly.names, None, Audit(source, "daily", options, record))
    if options.members_on:
        return _survivors(monthly, spells, since, record), None
    closes = last_trading_days(np.arange(first, last + 2))  # and one more, which follows the last month-end
    is_member = _within(monthly, closes[monthly.time - first], _known_at_closes(spells, closes))
    record.note("Membership is point in time: an asset is eligible only while it is a member.")
    outsiders = np.delete(monthly.names, spells.asset)
    if len(outsiders):
        record.note(f"Never members: {first_few(outsiders, len(outsiders))}.")
    with_members = distinct(monthly.time[is_member])
    if len(with_members) and with_members[-1] < last:
        record.note(
            f"Membership ends in {month_name(with_members[-1])}, before the returns do. "
            "No asset is eligible after that."
        )
    return is_member, None if fine is None else _within(fine, fine.time, spells)


def _known_at_closes(spells: Rows, closes: Ints) -> Rows:
    """Each addition and each removal dated by the first of the `closes` that may read it."""
    removals = counts_from(spells["end"] + 1, closes)
    ends = np.where(spells["is_removed"], removals - 1, spells["end"])
    return Rows(spells.names, spells.asset, counts_from(spells.time, closes), {"end": ends})


def _within(rows: Rows, days: Ints, spells: Rows) -> Flags:
    is_member = np.zeros(len(rows), bool)
    bounds = rows.bounds()
    for asset, start, end in zip(spells.asset, spells.time, spells["end"], strict=True):
        own = days[bounds[asset] : bounds[asset + 1]]
        is_member[bounds[asset] + own.searchsorted(start) : bounds[asset] + own.searchsorted(end, "right")] = True
    return is_member


def _survivors(rows: Rows, spells: Rows, day: int, record: Record) -> Flags:
    """The paper's rule."""
    first = int(rows.time.min())
    last = int(rows.time.max())
    chosen = np.bincount(rows.asset[~np.isnan(rows["ret"])], minlength=len(rows.names)) == last - first + 1
    chosen &= np.isin(np.arange(len(rows.names)), spells.asset)
    span = f"{month_name(first)} to {month_name(last)}"
    if not chosen.any():
        raise DataError(
            f"No member on {day_name(day)} has every return from {span}. Change --members-on, --start or --end."
        )
    record.caveat(
        f"{SURVIVORSHIP_BIASED}: only the {int(chosen.sum()):,} members on {day_name(day)} "
        f"with every return from {span} are held."
    )
    return chosen[rows.asset]


def _day_of(text: str) -> int:
    """A month alone, or a weekend that ends one, means its last trading day."""
    close = int(last_trading_days(np.array([parse_month(text)]))[0])
    return min(close, parse_day(text))
