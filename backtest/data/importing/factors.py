"""Factor tables: checked, joined across files, and compounded where a coarser frequency lacks them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.core.arrays import Ints
from backtest.core.errors import DataError
from backtest.core.factor_names import RISK_FREE, canonical_names
from backtest.core.time import trading_days
from backtest.core.time.calendar import DAYS_A_WEEK, period_name, timestamps
from backtest.core.time.compounding import compound_factors, run_starts
from backtest.core.time.months import day_name, days_of, last_day, month_of
from backtest.core.time.spans import Frequency
from backtest.data.audit.rates import Written
from backtest.data.store.contents import no_factors
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, distinct

_HIGHEST_RF = 0.2  # in one period. More is a percentage, or a yearly rate.
_HIGHEST_FACTOR = 5.0
_SAME = 1e-9  # between two files' values
# Long-short factors are rebalanced daily in one file and monthly in the other, and daily RF is coarsely rounded.
_COMPOUNDING_SHARE = 0.2  # of the typical monthly move
_ROUNDING = 5e-4
_HOLIDAY = 2  # days by which two markets' weeks may end apart


@dataclass
class FactorTable:
    """Decimal returns by date. Months are dated at their ends."""

    name: str
    values: pd.DataFrame
    frequency: Frequency = "monthly"
    is_bill: bool = False


@dataclass
class Factors:
    """Dates by factors, in decimals, at each frequency. Any may be empty."""

    monthly: pd.DataFrame = field(default_factory=no_factors)
    weekly: pd.DataFrame = field(default_factory=no_factors)
    daily: pd.DataFrame = field(default_factory=no_factors)

    def on(self, frequency: Frequency, days: Ints) -> pd.DataFrame:
        """At a frequency. Weeks are those that end on the `days`."""
        if frequency != "weekly":
            return self.monthly if frequency == "monthly" else self.daily
        calendar = distinct(days)
        return _filled(_aligned(self.weekly, calendar), _weeks_of(self.daily, calendar))


def table_of_rows(source: str, rows: Rows) -> Written:
    """From rows that have factors in place of assets. Repeated dates stay apart, to be checked."""
    table = pd.DataFrame({"day": rows.time, "name": rows.names[rows.asset], "value": next(iter(rows.columns.values()))})
    table["repeat"] = table.groupby(["day", "name"]).cumcount()
    wide = table.pivot(index=["day", "repeat"], columns="name", values="value")
    days = wide.index.get_level_values("day").to_numpy()
    return Written(source, list(wide.columns), days, wide.to_numpy(float), np.zeros(wide.shape[1], bool))


def factor_table(written: Written) -> FactorTable:
    """Check decimal factor returns."""
    source = written.source
    frequency = written.frequency
    table = pd.DataFrame(written.values, written.days, canonical_names(written.names)).sort_index()
    if table.columns.has_duplicates:
        raise DataError(f"{source} has two columns for {table.columns[table.columns.duplicated()][0]}. Remove one.")
    limits = np.where(table.columns == RISK_FREE, _HIGHEST_RF, _HIGHEST_FACTOR)
    impossible = np.argwhere((table.to_numpy() <= -1) | (table.to_numpy() > limits))
    if len(impossible):
        row, column = impossible[0]
        raise DataError(
            f"{source}: {table.columns[column]} is {table.iat[row, column]:g} on {day_name(table.index[row])}, "
            "which is no return in decimals. Give every column as a return, and check --factor-unit and --rf-unit."
        )
    days = table.index.to_numpy()
    grouped = table.groupby(last_day(month_of(days)) if frequency == "monthly" else days)
    conflicts = (grouped.nunique() > 1).any(axis=1)
    if conflicts.any():
        day = conflicts.idxmax()
        when = period_name(day, frequency)
        raise DataError(f"{source} has conflicting duplicate rows for {when}. Keep one row for each date and factor.")
    return FactorTable(source, _dated(grouped.first()), frequency)


def _dated(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.DatetimeIndex(timestamps(table.index.to_numpy("int64")), name="date"))


def join_factors(tables: list[FactorTable], record: Record) -> Factors:
    """Where files share a column, a T-bill file wins, and then the first given."""
    tables = sorted(tables, key=lambda table: not table.is_bill)
    monthly, weekly, daily = (
        _joined([table for table in tables if table.frequency == frequency], record)
        for frequency in ("monthly", "weekly", "daily")
    )
    if tables and tables[0].is_bill:
        weekly = weekly.drop(columns=RISK_FREE, errors="ignore")
        daily = daily.drop(columns=RISK_FREE, errors="ignore")
    if not daily.empty:
        monthly = _completed(monthly, months_of_factors(daily, "daily"), record)
    return Factors(monthly, weekly, daily)


def _joined(tables: list[FactorTable], record: Record) -> pd.DataFrame:
    joined: dict[str, pd.Series] = {}
    for table in tables:
        for name, column in table.values.items():
            first = joined.setdefault(str(name), column)
            if (first - column).abs().max() > _SAME:
                record.note(f"{name} in {table.name} differs from that of another file, which is used.")
            else:
                joined[str(name)] = first.combine_first(column)
    return pd.DataFrame(joined).sort_index().dropna(how="all").rename_axis("date") if joined else no_factors()


def _completed(monthly: pd.DataFrame, compounded: pd.DataFrame, record: Record) -> pd.DataFrame:
    """Fill the months and columns that only daily files have, where the two agree up to compounding."""
    for name in compounded.columns.intersection(monthly.columns):
        gaps = (compounded[name] - monthly[name]).dropna()
        if gaps.abs().median() > max(_ROUNDING, _COMPOUNDING_SHARE * monthly[name][gaps.index].abs().median()):
            record.caveat(f"Daily {name} does not compound to monthly {name}. Each is used at its own frequency only.")
            compounded = compounded.drop(columns=name)
    whole = _filled(monthly, compounded)
    known_before = monthly.count(axis=1).reindex(whole.index, fill_value=0)
    added = int((whole.count(axis=1) > known_before).sum())
    if added:
        record.note(f"Compounded daily factors for {added:,} months that no monthly file has.")
    return whole


def _filled(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    if first.empty or second.empty:
        return second if first.empty else first
    return first.combine_first(second)[list(dict.fromkeys([*first.columns, *second.columns]))].rename_axis("date")


def _compounded(fine: pd.DataFrame, ends: Ints) -> pd.DataFrame:
    """Over the periods that end on these rising days, one for each row."""
    if not len(ends):
        return _dated(fine.set_axis(ends))
    starts = run_starts(ends)
    coarse = compound_factors(fine.to_numpy(), list(fine.columns), starts)
    return _dated(pd.DataFrame(coarse, ends[starts], fine.columns))


def months_of_factors(fine: pd.DataFrame, frequency: Frequency) -> pd.DataFrame:
    """Whole months only."""
    days = days_of(fine.index)
    first = 0 if trading_days.starts_month(days, frequency) else 1
    last = None if trading_days.ends_month(days, frequency) else -1
    return _compounded(fine, last_day(month_of(days))).iloc[first:last]


def _weeks_of(daily: pd.DataFrame, calendar: Ints) -> pd.DataFrame:
    if daily.empty:
        return daily
    days = days_of(daily.index)
    edges = np.append(calendar[0] - DAYS_A_WEEK, calendar)
    week = np.searchsorted(edges, days).clip(1, len(calendar))
    starts = edges[week - 1]
    ends = edges[week]
    first_weekday = trading_days.weekday_from(starts + 1, "forward")
    last_weekday = trading_days.weekday_from(ends, "backward")
    is_whole = (starts < days) & (days <= ends) & (first_weekday >= days[0]) & (last_weekday <= days[-1])
    return _compounded(daily[is_whole], ends[is_whole])


def _aligned(weekly: pd.DataFrame, calendar: Ints) -> pd.DataFrame:
    if weekly.empty:
        return weekly
    days = days_of(weekly.index)
    nearest = np.searchsorted(calendar, days - _HOLIDAY).clip(max=len(calendar) - 1)
    is_near = np.abs(calendar[nearest] - days) <= _HOLIDAY
    inside = (days >= calendar[0]) & (days <= calendar[-1])
    ours = trading_days.weekday_from(calendar[nearest], "backward")
    theirs = trading_days.weekday_from(days, "backward")
    if inside.any() and (ours != theirs)[inside].mean() > 0.5:
        raise DataError("The weeks of the factors and of the returns end on different weekdays. Use daily factors.")
    return _dated(weekly[is_near].set_axis(calendar[nearest[is_near]]))
