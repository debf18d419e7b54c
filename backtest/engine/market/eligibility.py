"""Which assets may be held at a stop, and why each of the others may not. Nothing after the stop is read."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.months import first_day
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.store.eligibility import DELISTED, FILTERED, NO_CAP, NO_MEMBER, row_failures
from backtest.data.store.rows import LONGEST_GAP, Rows
from backtest.engine.market.cash import CashFinder
from backtest.engine.market.loading import Loader
from backtest.engine.market.schedule import Stop
from backtest.engine.market.timing import Timing
from backtest.engine.market.trading.attendance import History
from backtest.engine.settings import Settings

MISSING_SHARE = 0.025  # of the days or weeks in `min_history`

NOT_CHOSEN = "is not in --assets"
ONLY_MONTHLY = "has only monthly returns"
STOPPED = "has stopped trading"
TOO_YOUNG = "has too short a history"
GAPS = "has gaps in its history"
CASH = "is cash"
REASONS = (NOT_CHOSEN, DELISTED, FILTERED, NO_MEMBER, ONLY_MONTHLY, STOPPED, TOO_YOUNG, GAPS, NO_CAP, CASH)
_CODES = {reason: code for code, reason in enumerate(REASONS)}  # an asset gets the first reason that applies
_ELIGIBLE = len(REASONS)


class Verdict(NamedTuple):
    """
    Attributes:
        assets, caps: (J,) the eligible assets in order of identifier, and their market caps or NaN.
        left_out, reasons: the others that have data for the month or had some lately, with positions in REASONS.
    """

    assets: Ints
    caps: Floats
    left_out: Ints
    reasons: Ints


class Eligibility:
    """`chosen` is the mask of the assets that --assets lists."""

    def __init__(self, loader: Loader, timing: Timing, settings: Settings, chosen: Flags | None) -> None:
        self._loader = loader
        self._timing = timing
        rows = self._rows = loader.monthly_rows
        self._by_month = _by_month(rows.time)
        self._caps = rows.columns.get("mcap", np.broadcast_to(np.nan, len(rows)))
        failures = row_failures(rows, needs_cap=bool(settings.top))
        self._is_member = ~failures[NO_MEMBER]
        if timing.ledger != "monthly":  # membership is judged on the stop's own day
            del failures[NO_MEMBER]
        if chosen is not None:
            failures[NOT_CHOSEN] = ~chosen[rows.asset]
        self._codes = np.full(len(rows), _ELIGIBLE, np.int8)
        for reason, fails in failures.items():
            _blame(self._codes, fails, reason)
        self._absent = _absentees(rows, self._codes, self._is_member, settings)

        series = loader.series(timing.window_spec.frequency)
        allowed = 0 if timing.window_spec.frequency == "monthly" else MISSING_SHARE * timing.min_history
        self._history = History(loader.attendance, series, timing.min_history, allowed)
        self._cash = None if settings.keep_cash else CashFinder(series, timing.window_spec.periods, timing.min_history)

    def at(self, stop: Stop) -> Verdict:
        """Every asset's fate at the stop."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        assets = self._rows.asset[rows]
        codes = self._codes[rows]
        if self._timing.ledger != "monthly":
            _blame(codes, self._loader.delisting_days[assets] <= stop.known, DELISTED)
            _blame(codes, ~self._loader.members_on(stop, assets, self._is_member[rows]), NO_MEMBER)

        tests = (
            (STOPPED, self._loader.attendance.are_halted),
            (TOO_YOUNG, self._history.are_too_young),
            (GAPS, self._history.have_gaps),
            (CASH, self._are_cash),
        )
        for reason, test in tests:
            remaining = np.flatnonzero(codes > _CODES[reason])
            fails = test(assets[remaining], stop)
            codes[remaining[fails]] = _CODES[reason]
        self._refine_stopped(codes, rows, stop)

        is_eligible = codes == _ELIGIBLE
        absent, reasons_absent = self._absent.get(stop.month, np.zeros((2, 0), np.int32))
        left_out = np.concatenate([assets[~is_eligible], absent])
        reasons = np.concatenate([codes[~is_eligible], reasons_absent.astype(np.int8)])
        return Verdict(assets[is_eligible], self._caps[rows[is_eligible]], left_out, reasons)

    def reasons(self, stop: Stop) -> dict[int, str]:
        """Why each asset that has data for the stop's month, or had some lately, is not eligible."""
        verdict = self.at(stop)
        return {asset: REASONS[code] for asset, code in zip(verdict.left_out.tolist(), verdict.reasons, strict=True)}

    def caps_of(self, assets: Ints, stop: Stop) -> Floats:
        """(J,) market caps as known at the stop. NaN where an asset has none."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        caps = np.full(len(self._rows.names), np.nan)
        caps[self._rows.asset[rows]] = self._caps[rows]
        return caps[assets]

    def _are_cash(self, assets: Ints, stop: Stop) -> Flags:
        is_cash = self._cash.among(assets, stop.known) if self._cash else None
        return np.zeros(len(assets), bool) if is_cash is None else is_cash

    def _refine_stopped(self, codes: Ints, rows: Ints, stop: Stop) -> None:
        """Some assets have no return in the ledger's last period for another reason than a halt."""
        stopped = np.flatnonzero(codes == _CODES[STOPPED])
        if not len(stopped):
            return
        assets = self._rows.asset[rows[stopped]]
        earned = self._loader.earned
        is_unborn = (earned.first[assets] >= stop.elapsed) | (earned.end[assets] == 0)
        codes[stopped[is_unborn]] = _CODES[TOO_YOUNG]
        if self._timing.ledger != "monthly":
            month_began = earned.calendar.ended_by(int(first_day(stop.month)) - 1)
            has_no_days = is_unborn | (self._loader.attendance.halts.silent_since(assets, stop.elapsed) <= month_began)
            month_moved = np.abs(self._rows["ret"][rows[stopped]]) > 0
            codes[stopped[has_no_days & month_moved]] = _CODES[ONLY_MONTHLY]


def _blame(codes: Ints, fails: Flags, reason: str) -> None:
    """Give this reason to the assets that fail, unless they have one that comes before it."""
    codes[fails] = np.minimum(codes[fails], _CODES[reason])


def _by_month(months: Ints) -> dict[int, Ints]:
    """The positions that have each month, in order."""
    order = np.argsort(months.astype("int16"), kind="stable")  # far quicker on 16 bits
    edges = np.flatnonzero(np.diff(months[order], prepend=np.iinfo(np.int16).min, append=np.iinfo(np.int16).max))
    return {int(months[order[start]]): order[start:end] for start, end in pairwise(edges.tolist())}


def _absentees(rows: Rows, codes: Ints, is_member: Flags, settings: Settings) -> dict[int, Ints]:
    """By month, (2, n) the assets whose rows have just run out, and their reasons.

    One that stopped is reported for as long as it may return. One that was delisted is, until the next trade.
    """
    is_last = np.roll(~rows.consecutive(), -1)
    is_delisted = codes == _CODES[DELISTED]
    lasts = np.flatnonzero(is_last & (is_delisted | ((codes > _CODES[STOPPED]) & is_member)))
    months_between_trades = int(np.ceil(settings.rebalance.years * PERIODS_A_YEAR["monthly"]))
    lengths = np.where(is_delisted[lasts], months_between_trades - 1, max(LONGEST_GAP, months_between_trades))
    following = np.minimum(lasts + 1, len(rows) - 1)
    months_away = rows.time[following] - rows.time[lasts] - 1
    comes_back = ~rows.ends_asset()[lasts]
    lengths[comes_back] = np.minimum(lengths, months_away)[comes_back]

    origins = lasts.repeat(lengths)  # each last row, once for every month in which it is reported
    months_since = 1 + np.arange(len(origins)) - (lengths.cumsum() - lengths).repeat(lengths)
    months = rows.time[origins] + months_since
    table = np.array([rows.asset[origins], np.minimum(codes[origins], _CODES[STOPPED])], np.int32)
    return {month: table[:, positions] for month, positions in _by_month(months).items()}
