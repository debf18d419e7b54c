"""The months of a backtest, and the assets held at each."""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import SettingsError
from backtest.core.months import month_name, parse_month
from backtest.data.eligibility import history_lengths, investable
from backtest.data.panel import Panel
from backtest.data.rows import Rows
from backtest.engine.settings import Settings


@dataclass
class Universe:
    """Rows of the assets that are ever held, and at each rebalancing their row numbers, largest cap first."""

    rows: Rows
    ranked: dict[int, Ints]
    first: int  # the first portfolio is formed at the end of this month
    last: int  # the last return is earned in this month

    def held(self, month: int, top: int | None) -> Ints:
        """Row numbers at `month`, in order of identifier."""
        return np.sort(self.ranked[month][:top])


def select_universe(panel: Panel, settings: Settings, notes: list[str], only_month: int | None) -> Universe:
    """With `only_month`, the universe for a single portfolio in place of a backtest."""
    if settings.top and "mcap" not in panel.columns:
        raise SettingsError("--top needs market caps, and this store has none. Drop --top, or import caps.")
    first, last = _bounds(panel, settings, only_month)
    rows = panel.rows(None if settings.expanding else first - settings.window + 1, last)
    history = rows.columns["history"] = history_lengths(rows)
    allowed = investable(rows, history, settings.window, bool(settings.top)) & (rows.time >= first)
    candidates = np.flatnonzero(allowed)
    candidates = candidates[np.argsort(rows.time[candidates].astype("int16"), kind="stable")]
    counts = np.bincount(rows.time[candidates] - first, minlength=last - first + 1)
    by_month = dict(enumerate(np.split(candidates, np.cumsum(counts)[:-1]), start=first))

    needed = max(settings.top, default=1)
    if settings.start is None and only_month is None and (counts[:-1] >= needed).any() and counts[0] < needed:
        first += int(np.argmax(counts >= needed))
        notes.append(f"Returns start in {month_name(first + 1)}, once {needed} or more assets are eligible.")
    ranked = {}
    for month in range(first, last + 1, settings.rebalance):
        chosen = by_month[month]
        if len(chosen) < needed:
            raise _too_few(month, len(chosen), int(counts.max()), settings)
        if settings.top:
            chosen = chosen[np.argsort(-rows["mcap"][chosen], kind="stable")[:needed]]
        settings.rule.check_feasible(len(chosen))
        ranked[month] = chosen

    ever_held = np.zeros(len(rows.names), bool)
    for chosen in ranked.values():
        ever_held[rows.asset[chosen]] = True
    kept = ever_held[rows.asset]
    renumbered = np.cumsum(kept, dtype="int32") - 1
    rows.columns = {name: rows[name] for name in ("ret", "history", "delisted", "spans_gap")}
    rows.keep(kept)
    return Universe(rows, {month: renumbered[chosen] for month, chosen in ranked.items()}, first, last)


def _bounds(panel: Panel, settings: Settings, only_month: int | None) -> tuple[int, int]:
    earliest, latest = panel.first_month + settings.window - 1, panel.last_month
    if earliest + (only_month is None) > latest:
        raise SettingsError(
            f"The store has {latest - panel.first_month + 1} months, too few for a window of {settings.window}"
            f"{' and a month to hold' if only_month is None else ''}. Use a shorter --window."
        )
    if only_month is not None:
        if not earliest <= only_month <= latest:
            raise SettingsError(f"--date must be from {month_name(earliest)} to {month_name(latest)}.")
        return only_month, only_month
    first = earliest if settings.start is None else parse_month(settings.start) - 1
    last = latest if settings.end is None else parse_month(settings.end)
    for option, month in (("--start", first + 1), ("--end", last)):
        if not earliest < month <= latest:
            raise SettingsError(
                f"{option} {month_name(month)} is outside the months that can be tested with a window of "
                f"{settings.window}: {month_name(earliest + 1)} to {month_name(latest)}."
            )
    return first, last


def _too_few(month: int, count: int, most: int, settings: Settings) -> SettingsError:
    wanted = f", fewer than --top {max(settings.top)}" if settings.top else ""
    return SettingsError(
        f"Only {count} assets are eligible in {month_name(month)}{wanted} (the most in any month is {most}). "
        f"An asset needs {settings.window} months of returns with no gap. "
        f"Change {'--top, ' if settings.top else ''}--window, --start or --end."
    )
