"""Which assets may be held at a stop. Nothing after the stop is read."""

from collections.abc import Iterator

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.data.eligibility import history_lengths
from backtest.engine.clocks import Clocks
from backtest.engine.loading import Loader
from backtest.engine.schedule import Stop
from backtest.engine.settings import Settings

MISSING_SHARE = 0.025  # of the days or weeks in `min_history`
CASH_SD, CASH_SHARE_OF_MEDIAN = 0.01, 0.1
CASH = "is cash"
_LONGEST_SILENCE = {"daily": 3, "weekly": 1}  # periods: a local holiday is no reason to sell
_GLANCE = 8  # periods, or a sixteenth of the window


class Eligibility:
    def __init__(self, loader: Loader, clocks: Clocks, settings: Settings, chosen: Flags | None) -> None:
        self._loader, self._clocks, self._settings, self._chosen = loader, clocks, settings, chosen
        rows = self._rows = loader.monthly_rows
        order = np.argsort(rows.time.astype("int16"), kind="stable")
        months, starts = np.unique(rows.time[order], return_index=True)
        self._by_month = dict(zip(months.tolist(), np.split(order, starts[1:]), strict=True))
        self._series = loader.series(clocks.lens.frequency)
        self._flags = {name: rows[name] for name in ("delisted", "eligible", "member")}
        is_monthly = clocks.lens.frequency == "monthly"
        self._history = history_lengths(rows) if is_monthly else self._series.running_counts()
        self._needs_cap = bool(settings.top)

    def at(self, stop: Stop) -> tuple[Ints, Floats, Ints]:
        """The eligible assets in order of identifier, their caps, and the assets left out as cash."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        passes = np.ones(len(rows), bool)
        for _, fails in self._tests(stop, rows):
            passes &= ~fails
        rows = rows[passes]
        assets = self._rows.asset[rows]
        caps = self._rows["mcap"][rows] if "mcap" in self._rows.columns else np.full(len(rows), np.nan)
        is_cash = np.zeros(len(rows), bool) if self._settings.keep_cash else self.is_cash(stop, assets)
        return assets[~is_cash], caps[~is_cash], assets[is_cash]

    def reasons(self, stop: Stop) -> dict[int, str]:
        """Why each asset that has data for the stop's month is not eligible."""
        rows = self._by_month.get(stop.month, np.zeros(0, int))
        reasons = dict.fromkeys(self.at(stop)[2].tolist(), CASH)
        for reason, fails in self._tests(stop, rows):
            for asset in self._rows.asset[rows[fails]].tolist():
                reasons.setdefault(asset, reason)
        return reasons

    def _tests(self, stop: Stop, rows: Ints) -> Iterator[tuple[str, Flags]]:
        assets, clocks = self._rows.asset[rows], self._clocks
        is_delisted, is_member = self._flags["delisted"][rows], self._flags["member"][rows]
        if clocks.ledger != "monthly":
            is_delisted = is_delisted | (self._loader.delisting_days[assets] <= stop.day)
            is_member = self._loader.members_on(stop, assets, is_member)
        yield "was delisted", is_delisted
        yield "fails the source's filters", ~self._flags["eligible"][rows]
        yield "is not a member", ~is_member
        if self._chosen is not None:
            yield "is not in --assets", ~self._chosen[assets]
        yield "has too short a history", self._lacks_history(stop, rows)
        if clocks.ledger != "monthly":
            silence = _LONGEST_SILENCE[clocks.ledger]
            recent = self._loader.series(clocks.ledger).block(assets, stop.elapsed - silence, stop.elapsed)
            yield "has stopped trading", np.isnan(recent).all(axis=0)
        if self._needs_cap:
            yield "has no market cap", ~(self._rows["mcap"][rows] > 0)

    def _lacks_history(self, stop: Stop, rows: Ints) -> Flags:
        least, series = self._clocks.min_history, self._series
        if series.calendar.frequency == "monthly":
            return self._history[rows] < least
        stop_at = series.calendar.ended_by(stop.known)
        known = series.sums_between(self._history, self._rows.asset[rows], stop_at - least, stop_at)
        return known < (1 - MISSING_SHARE) * least - 1e-9

    def is_cash(self, stop: Stop, assets: Ints) -> Flags:
        """Annual SD under 1%, and under a tenth of the median. A price that never moves is stale, and not cash."""
        calendar, length = self._series.calendar, self._clocks.lens.periods
        stop_at = calendar.ended_by(stop.known)
        # A window's squared deviations include those of its last periods, which rule out most assets at a glance.
        glance = self._series.block(assets, stop_at - min(max(_GLANCE, length // 16), length), stop_at)
        squares = np.einsum("tj,tj->j", glance, glance) - glance.sum(axis=0) ** 2 / len(glance)
        is_suspect = ~(squares * calendar.per_year > CASH_SD**2 * length)
        if not is_suspect.any():
            return is_suspect
        is_cash = np.zeros(len(assets), bool)
        returns = self._series.block(assets[is_suspect], stop_at - length, stop_at)
        sd = np.nanstd(returns, axis=0, ddof=1, dtype=float) * np.sqrt(calendar.per_year)
        is_calm = (sd < CASH_SD) & (np.nanmax(np.abs(returns), axis=0) > 0)
        if is_calm.any():
            everyone = self._series.block(assets, stop_at - length, stop_at)
            median = np.median(np.nanstd(everyone, axis=0, ddof=1, dtype=float)) * np.sqrt(calendar.per_year)
            is_cash[is_suspect] = is_calm & (sd < CASH_SHARE_OF_MEDIAN * median)
        return is_cash
