"""Bars that are impossible or copied are read as missing. Each is judged from its own row and earlier ones.

`open`, `high` and `low` are ratios to the close, less 1, so a sound bar has low <= 0 <= high.
"""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.data.fields import BAR_FIELDS
from backtest.data.store.provenance import Record
from backtest.data.store.rows import PIECE, Rows

_PRICES = ("open", "high", "low")
_ROUNDING = 1e-5  # of the close, by which adjusted prices may contradict each other
_BAD_TICK = 5.0  # times beyond both closes. A close that far out, and undone, is a spike too.
_COPY_GAP = 1e-4  # between an open and a close that it copies: returns are often rounded to four decimals
_COPY_SHARE = 0.02  # of the day's return, so that a calm fund's small real gaps are no copies
_LOOK_BACK = 20  # rows that show whether the source records real opens and ranges
_REAL_OPENS = 0.2  # of those rows. Dividends alone part a copied open from the adjusted close far less often.


def drop_impossible_bars(rows: Rows, record: Record) -> None:
    """For sorted rows with returns. A row without a return has no bar."""
    if rows.columns.keys().isdisjoint(BAR_FIELDS) or not len(rows):
        return
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        count = sum(_blank_impossible(chunk) for chunk in rows.chunks(PIECE))
    if count:
        record.note(f"Read {count:,} impossible bars as missing, such as those whose high is below the close.")


def mark_untraded(rows: Rows) -> None:
    """Flag the sorted rows with a volume of 0.

    Indexes and currencies have that volume throughout. So it is read as missing until the asset has had a trade.
    """
    if "traded" not in rows.columns:
        return
    rows.add_flag("untraded")
    for chunk in rows.only(["traded", "untraded"]).chunks(PIECE):
        zeros = np.flatnonzero(chunk["traded"] == 0)
        if len(zeros):
            trades, _ = _count_before(chunk, chunk["traded"] > 0, zeros, len(chunk))
            chunk["untraded"][zeros[trades > 0]] = True
            chunk["traded"][zeros[trades == 0]] = np.nan


def drop_copies(rows: Rows, record: Record) -> None:
    """For a store's sorted days.

    Only what is kept counts as evidence of real bars. So judging the days again after an update changes none of them.
    """
    if rows.columns.keys().isdisjoint(BAR_FIELDS) or not len(rows):
        return
    counts = np.zeros(2, int)
    for chunk in rows.chunks(PIECE):
        bars = _drop_repeated_bars(chunk) + _drop_copied_closes(chunk)
        counts += [bars, _drop_copied_opens(chunk)]
    for count, what in zip(
        counts, ("bars that copy a close or the day before", "opens that copy a close"), strict=True
    ):
        if count:
            record.note(f"Read as missing: {count:,} {what}.")


def _column(rows: Rows, name: str) -> Floats:
    return rows[name] if name in rows.columns else np.full(len(rows), np.nan, "float32")


def _blank(rows: Rows, names: tuple[str, ...], chosen: Flags | Ints) -> None:
    for name in names:
        if name in rows.columns:
            rows[name][chosen] = np.nan


def _is_previous_close(opens: Floats, returns: Floats) -> Flags:
    overnight = opens + returns + opens * returns
    return np.abs(overnight) <= np.minimum(_COPY_GAP, _COPY_SHARE * np.abs(returns))


def _blank_impossible(rows: Rows) -> int:
    returns = rows["ret"].astype("float32")
    opens, highs, lows = (_column(rows, name) for name in _PRICES)
    _blank(rows, tuple(BAR_FIELDS), np.flatnonzero(np.isnan(returns)))
    opens[opens <= -1] = np.nan  # vendors write an unknown open as 0

    previous = 1 / (1 + returns)  # the previous close, over this one
    ceiling = _BAD_TICK * np.maximum(previous, 1) - 1
    floor = np.minimum(previous, 1) / _BAD_TICK - 1
    is_wrong = (highs < -_ROUNDING) | (lows > _ROUNDING) | (highs > ceiling) | (lows < floor)
    is_wrong |= (opens > ceiling) | (opens < floor)

    outside = np.flatnonzero((opens > highs + _ROUNDING) | (opens < lows - _ROUNDING))
    is_copy = _is_previous_close(opens[outside], returns[outside])
    opens[outside[is_copy]] = np.nan  # the range is sound
    is_wrong[outside[~is_copy]] = True
    _blank(rows, _PRICES, np.flatnonzero(is_wrong))
    _blank(rows, ("high", "low"), np.flatnonzero(np.isnan(highs) != np.isnan(lows)))
    np.maximum(highs, 0, out=highs)
    np.minimum(lows, 0, out=lows)

    traded = _column(rows, "traded")
    traded[(traded < 0) | np.isinf(traded) | ((traded == 0) & (highs > lows))] = np.nan
    return int(np.count_nonzero(is_wrong))


def _drop_repeated_bars(rows: Rows) -> int:
    """A holiday or a halt filled with the last bar. A thin stock may repeat its prices, but hardly its volume too."""
    highs = _column(rows, "high")
    lows = _column(rows, "low")
    has_range = highs > lows
    still = np.flatnonzero(has_range & (rows["ret"] == 0))
    if not len(still):
        return 0
    with_range = np.flatnonzero(has_range)
    before = with_range[with_range.searchsorted(still) - 1]
    traded = _column(rows, "traded")
    is_repeat = (before < still) & (rows.asset[before] == rows.asset[still])
    is_repeat &= (highs[still] == highs[before]) & (lows[still] == lows[before])
    is_repeat &= (traded[still] == traded[before]) | np.isnan(traded[still])
    _blank(rows, tuple(BAR_FIELDS), still[is_repeat])
    return int(is_repeat.sum())


def _drop_copied_closes(rows: Rows) -> int:
    """A bar without a range is real on a day locked at its limit: one with trades, in a source that records ranges."""
    highs = _column(rows, "high")
    lows = _column(rows, "low")
    flat = np.flatnonzero(highs == lows)
    if not len(flat):
        return 0
    ranges, _ = _count_before(rows, highs > lows, flat)
    copies = flat[(ranges == 0) | (_column(rows, "traded")[flat] == 0)]
    _blank(rows, _PRICES, copies)
    return len(copies)


def _drop_copied_opens(rows: Rows) -> int:
    """An open may well equal the previous close or its own. It is a copy where nearly all the opens before it do."""
    if "open" not in rows.columns:
        return 0
    opens = rows["open"]
    is_close = (opens == 0) | _is_previous_close(opens, rows["ret"])
    suspects = np.flatnonzero(is_close)
    if not len(suspects):
        return 0
    real, seen = _count_before(rows, ~is_close & ~np.isnan(opens), suspects)
    copies = suspects[real < np.maximum(1, _REAL_OPENS * seen)]
    opens[copies] = np.nan
    return len(copies)


def _count_before(rows: Rows, counts: Flags, at: Ints, look_back: int = _LOOK_BACK) -> tuple[Ints, Ints]:
    """For each row in `at`: how many of its asset's rows just before it count, and how many such rows there are."""
    totals = np.zeros(len(rows) + 1, "int32")
    np.cumsum(counts, out=totals[1:])
    starts = np.maximum(at - look_back, rows.asset.searchsorted(rows.asset[at]))
    return totals[at] - totals[starts], at - starts
