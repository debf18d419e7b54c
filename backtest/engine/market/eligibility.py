"""Which assets may be held at a stop. Nothing after the stop is read."""

from itertools import pairwise

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.data.store.eligibility import history_lengths
from backtest.engine.market.cash import CashFinder
from backtest.engine.market.loading import Loader
from backtest.engine.market.schedule import Stop
from backtest.engine.market.timing import Timing
from backtest.engine.settings import Settings

MISSING_SHARE = 0.025  # of the days or weeks in `min_history`
TOO_YOUNG, STOPPED = "has too short a history", "has stopped trading"
_LONGEST_SILENCE = {"daily": 3, "weekly": 1}  # periods: a local holiday is no reason to sell


class Eligibility:
    def __init__(self, loader: Loader, timing: Timing, settings: Settings, chosen: Flags | None) -> None:
        self._loader, self._clocks = loader, timing
        rows = self._rows = loader.monthly_rows
        order = np.argsort(rows.time.astype("int16"), kind="stable")
        months = range(int(rows.time.min(initial=0)), int(rows.time.max(initial=0)) + 1)
        edges = pairwise(rows.time[order].searchsorted(np.arange(months.start, months.stop + 1)).tolist())
        self._by_month = {month: order[start:end] for month, (start, end) in zip(months, edges, strict=True)}
        self._series = loader.series(timing.window_spec.frequency)
        is_monthly = timing.window_spec.frequency == "monthly"
        self._known = None if is_monthly else self._series.running_counts()
        self._by_row = {"was delisted": rows["delisted"], "fails the source's filters": ~rows["eligible"]}
        self._is_member = rows["member"]
        if timing.ledger == "monthly":
            self._by_row["is not a member"] = ~self._is_member
        if chosen is not None:
            self._by_row["is not in --assets"] = ~chosen[rows.asset]
        if is_monthly:
            self._by_row[TOO_YOUNG] = history_lengths(rows) < timing.min_history
        if settings.top:
            self._by_row["has no market cap"] = ~(rows["mcap"] > 0)
        self._passes = ~np.logical_or.reduce(list(self._by_row.values()))
        self._caps = rows.columns.get("mcap", np.broadcast_to(np.nan, len(rows)))
        self._cash = (
            None if settings.keep_cash else CashFinder(self._series, timing.window_spec.periods, timing.min_history)
        )

    def at(self, stop: Stop) -> tuple[Ints, Floats, Ints]:
        """The eligible assets in order of identifier, their caps, and the assets left out as cash."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        rows = rows[self._passes[rows]]
        if by_day := self._by_day(stop, rows):
            rows = rows[~np.logical_or.reduce(list(by_day.values()))]
        assets = self._rows.asset[rows]
        is_cash = self._cash.among(assets, stop.known) if self._cash else None
        if is_cash is None:
            return assets, self._caps[rows], assets[:0]
        return assets[~is_cash], self._caps[rows[~is_cash]], assets[is_cash]

    def caps_of(self, assets: Ints, stop: Stop) -> Floats:
        """(J,) market caps as known at the stop. NaN where an asset has none."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        caps = np.full(len(self._rows.names), np.nan)
        caps[self._rows.asset[rows]] = self._caps[rows]
        return caps[assets]

    def reasons(self, stop: Stop) -> dict[int, str]:
        """Why each asset that has data for the stop's month is not eligible."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        reasons = dict.fromkeys(self.at(stop)[2].tolist(), "is cash")
        by_row = {reason: fails[rows] for reason, fails in self._by_row.items()}
        for reason, fails in [*by_row.items(), *self._by_day(stop, rows).items()]:
            for asset in self._rows.asset[rows[fails]].tolist():
                reasons.setdefault(asset, reason)
        return reasons

    def _by_day(self, stop: Stop, rows: Ints) -> dict[str, Flags]:
        """The tests that a daily or weekly ledger makes on the stop's own day, and the rows that fail each."""
        if self._clocks.ledger == "monthly":
            return {}
        assets, timing, loader = self._rows.asset[rows], self._clocks, self._loader
        recent = loader.series(timing.ledger).block(
            assets, stop.elapsed - _LONGEST_SILENCE[timing.ledger], stop.elapsed
        )
        failures = {
            "was delisted": loader.delisting_days[assets] <= stop.day,
            "is not a member": ~loader.members_on(stop, assets, self._is_member[rows]),
            STOPPED: np.isfinite(recent).sum(axis=0) == 0,
        }
        if self._known is not None:
            least, end = timing.min_history, self._series.calendar.ended_by(stop.known)
            known = self._series.sums_between(self._known, assets, end - least, end)
            failures[TOO_YOUNG] = least - known > MISSING_SHARE * least
        return failures
