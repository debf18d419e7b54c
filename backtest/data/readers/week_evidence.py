"""What weekly bars show of whether each is dated by its first day or by its last."""

from typing import Literal

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.calendar import DAYS_A_WEEK, year_of
from backtest.core.time.trading_days import weekday_of
from backtest.data.store.rows import Rows

DatedBy = Literal["start", "close"]

_FEWEST_BARS = 20
_EARLIER_MOVES = 1.5  # times the moves after the open. It is over 2 for one day's open, and under 0.5 for a week's.
_FEWEST_HOLIDAYS = 8
_LEAST_DROP = 0.1  # in log volume. A week of four days loses 0.22.
_CLIPPED_AT = 0.5  # so that an unfinished last week decides nothing
_TELLING_T = 4.0
_FIXED_HOLIDAYS = ("01-01", "07-04", "12-25")
_MOVING_HOLIDAYS = (("01-15", "Mon"), ("02-15", "Mon"), ("05-25", "Mon"), ("09-01", "Mon"), ("11-22", "Thu"))


def dated_by(files: list[Rows], weekday: int) -> DatedBy | None:
    """For sorted weekly prices that are all dated on this weekday. None unless the evidence is strong."""
    bars = [rows.take(~np.isnan(rows["price"])) for rows in files]
    if _open_on_their_last_day([rows for rows in bars if "open" in rows.columns]):
        return "close"
    return _by_holidays([rows for rows in bars if "volume" in rows.columns], weekday)


def _open_on_their_last_day(files: list[Rows]) -> bool:
    """A week's bar opens near the close before it. One day's bar, taken each week, opens nearer its own close."""
    moves = [np.zeros((2, 0))]
    for rows in files:
        opens = _logs(rows["open"])
        closes = _logs(rows.columns.get("close", rows["price"]))
        sizes = np.abs([opens[1:] - closes[:-1], closes[1:] - opens[1:]])
        moves.append(sizes[:, _follow_by_a_week(rows) & np.isfinite(sizes).all(axis=0)])
    before, after = np.hstack(moves)
    if len(before) < _FEWEST_BARS:
        return False
    return bool(0 < _EARLIER_MOVES * np.median(after) < np.median(before))  # an open that copies the close is no open


def _by_holidays(files: list[Rows], weekday: int) -> DatedBy | None:
    """Of the two bars dated either side of a US holiday, the one that holds it has less volume."""
    if not files:
        return None
    days = np.concatenate([rows.time[1:] for rows in files])
    changes = np.concatenate(
        [np.where(_follow_by_a_week(rows), np.diff(_logs(rows["volume"])), np.nan) for rows in files]
    )
    days = days[np.isfinite(changes)]
    changes = changes[np.isfinite(changes)]
    if not len(days):
        return None
    holidays = _holidays(range(year_of(days.min()), year_of(days.max()) + 1))
    days_to_next_bar = (weekday - weekday_of(holidays)) % DAYS_A_WEEK
    next_bars = np.intersect1d((holidays + days_to_next_bar)[days_to_next_bar > 0], days)
    if len(next_bars) < _FEWEST_HOLIDAYS:
        return None
    typical = np.array([np.median(changes[days == day]) for day in next_bars])  # assets' volumes move together
    typical = typical.clip(-_CLIPPED_AT, _CLIPPED_AT)
    error = typical.std(ddof=1) / np.sqrt(len(typical))
    if abs(typical.mean()) < max(_LEAST_DROP, _TELLING_T * error):
        return None
    return "close" if typical.mean() < 0 else "start"


def _holidays(years: range) -> Ints:
    """Those that fall on a weekday."""
    days = [np.datetime64(f"{year}-{day}") for year in years for day in _FIXED_HOLIDAYS]
    for year in years:
        days += [np.busday_offset(f"{year}-{earliest}", 0, "forward", name) for earliest, name in _MOVING_HOLIDAYS]
    dates = np.array(days, "datetime64[D]")
    return dates[np.is_busday(dates)].astype(int)


def _follow_by_a_week(rows: Rows) -> Flags:
    """For each row but the first."""
    return rows.same_asset()[1:] & (np.diff(rows.time) == DAYS_A_WEEK)


def _logs(values: Floats) -> Floats:
    return np.log(np.where(np.isfinite(values) & (values > 0), values, np.nan))
