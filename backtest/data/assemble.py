"""The steps from what readers observed to a panel. Files and pandas tables take the same ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.core.errors import DataError
from backtest.core.months import day_name, first_day, last_day, month_name, month_of, months_of, parse_month
from backtest.core.spans import Frequency
from backtest.data import checks, frequency
from backtest.data.contents import Contents
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.provenance import Provenance
from backtest.data.rows import MONTHLY_COLUMNS, Rows, codes_in, concatenate, row_keys


@dataclass
class Series:
    """Monthly rows, and the daily returns they came from, if they did."""

    name: str
    monthly: Rows
    daily: Rows | None
    finest: Frequency = "monthly"


def to_months(files: list[Observed], options: ImportOptions, record: Record) -> Series:
    name = files[0].name + (f" with {len(files) - 1} other files" if len(files) > 1 else "")
    frequencies = {frequency.prepare(one, options, record): one.name for one in files}
    if len(frequencies) > 1:
        raise DataError(
            " and ".join(f"{file} is {one}" for one, file in frequencies.items())
            + ". Pass daily files through --daily."
        )
    kinds = {"price" in one.rows.columns: one.name for one in files}
    if len(kinds) > 1:
        raise DataError(f"{kinds[True]} holds prices and {kinds[False]} returns. Import files of one kind.")
    is_daily, is_prices = "monthly" not in frequencies, True in kinds
    bridges_gaps = is_prices or any(one.bridges_gaps for one in files)
    if options.excess and (is_daily or is_prices):
        raise DataError(f"--excess takes monthly returns, and {name} holds {'prices' if is_prices else 'daily ones'}.")
    rows = concatenate([one.rows for one in files])
    if checks.unify_letter_case(rows, record) or len(files) > 1:
        rows.sort()
    if not is_daily:
        frequency.dates_to_months(rows, record)
    when = day_name if is_daily else month_name
    _cut(rows, options, is_daily, margin=1)
    checks.check_values(rows, name, options, record, when)
    checks.collapse_duplicates(rows, name, options, record, when)
    if not len(rows):
        raise DataError(f"{name} has no complete month, within any --start and --end.")
    if is_prices:
        rows.columns["priced"] = ~np.isnan(rows["price"])
        frequency.returns_from_prices(rows)
        checks.check_values(rows, name, options, record, when)
    if not is_daily:
        priced = rows.columns.pop("priced", False)
        if bridges_gaps:
            frequency.mark_gaps(rows, priced | ~np.isnan(rows["ret"]))
        return Series(name, rows, None)
    monthly = frequency.compound(rows, record, bridges_gaps, "weekly" in frequencies)
    rows.columns = {"ret": rows["ret"].astype("float32")}
    rows.keep(~np.isnan(rows["ret"]))
    return Series(name, monthly, rows, next(iter(frequencies)))


def _cut(rows: Rows, options: ImportOptions, is_daily: bool, margin: int = 0) -> None:
    """Keep --start to --end. A month's margin before them holds the price that the first return needs."""
    if options.start:
        first = parse_month(options.start) - margin
        rows.keep(rows.time >= (first_day(first) if is_daily else first))
    if options.end:
        last = parse_month(options.end)
        rows.keep(rows.time <= (last_day(last) if is_daily else last))


def look_up(rows: Rows, other: Rows, column: str) -> np.ndarray:
    """A column of `other`, at the assets and months of `rows`, or NaN."""
    assets = codes_in(rows.names, other.names)[other.asset]
    shared = assets >= 0
    keys, wanted = row_keys(assets[shared], other.time[shared]), rows.keys()
    if not len(keys):
        return np.full(len(rows), np.nan)
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, other[column][shared][at], np.nan)


def attach_caps(series: Series, caps: Observed, options: ImportOptions, record: Record) -> None:
    rows = caps.rows
    rows.columns = {"mcap": rows.columns.get("mcap", next(iter(rows.columns.values())))}
    rows.keep(~np.isnan(rows["mcap"]))
    rows.sort()
    checks.collapse_duplicates(rows, caps.name, options, record, day_name)
    rows.time = month_of(rows.time)
    rows.keep(np.append(np.diff(rows.keys()) != 0, True)[: len(rows)])  # each month's last
    series.monthly.columns["mcap"] = look_up(series.monthly, rows, "mcap")
    if np.isnan(series.monthly["mcap"]).all():
        raise DataError(f"{caps.name} shares no asset and month with {series.name}.")


def attach_daily(series: Series, files: list[Observed], options: ImportOptions, record: Record) -> None:
    """The daily returns must compound to about the monthly ones, which catches wrong units and shifted dates."""
    if series.daily is not None:
        raise DataError(f"{series.name} is daily already. Drop --daily.")
    extra = to_months(files, options, _Quiet(record.sources, caveats=record.caveats))
    if extra.daily is None:
        raise DataError(f"{extra.name} is monthly, and --daily takes daily data.")
    if not (codes_in(series.monthly.names, extra.daily.names) >= 0).any():
        raise DataError(
            f"{extra.name} shares no identifier with {series.name} "
            f"('{extra.daily.names[0]}', '{series.monthly.names[0]}')."
        )
    gaps = np.abs(look_up(series.monthly, extra.monthly, "ret") - series.monthly["ret"])
    if len(gaps := gaps[~np.isnan(gaps)]) >= 12 and np.median(gaps) > 0.015:
        raise DataError(
            f"{extra.name} does not compound to the returns in {series.name}: they typically differ by "
            f"{np.median(gaps):.1%} a month. Check the dates, identifiers, --daily-kind and --daily-unit."
        )
    series.daily, series.finest = extra.daily, extra.finest
    record.note(f"Attached {len(extra.daily):,} daily returns.")


class _Quiet(Record):
    """Passes on caveats only: the notes would be about months that attached daily returns do not supply."""

    def note(self, text: str) -> None:
        pass


def finish_rows(
    series: Series, factors: pd.DataFrame, options: ImportOptions, record: Record, keeps_blanks: bool
) -> None:
    """The last checks on the monthly rows."""
    rows = series.monthly
    _cut(rows, options, is_daily=False)
    if options.excess:
        _add_back_rf(rows, factors)
    checks.check_values(rows, series.name, options, record, month_name)
    rows.columns = {name: rows.columns[name] for name in MONTHLY_COLUMNS if name in rows.columns}
    if "mcap" in rows.columns and not (rows["mcap"] > 0).any():
        del rows.columns["mcap"]
    if not keeps_blanks:
        rows.keep(~np.isnan(rows["ret"]) | rows["delisted"] | (rows.columns.get("mcap", 0) > 0))
    if rows["delisted"].any():
        ended = np.full(len(rows.names), np.iinfo("int32").max, "int32")
        np.minimum.at(ended, rows.asset[rows["delisted"]], rows.time[rows["delisted"]])
        rows.columns["eligible"] = rows["eligible"] & (rows.time <= ended[rows.asset])
    checks.trim_to_returns(rows, series.name)
    for name in ("eligible", "delisted", "spans_gap"):
        rows.columns[name] = rows[name]
    if "member" in rows.columns and rows["member"].all():
        del rows.columns["member"]
    rows.drop_unused_names()


def _add_back_rf(rows: Rows, factors: pd.DataFrame) -> None:
    if "RF" not in factors:
        raise DataError("--excess needs the risk-free rate. Add a file with RF through --factors.")
    rf = factors["RF"].set_axis(months_of(factors.index)).reindex(rows.time).to_numpy()
    if (lacking := np.isnan(rf) & ~np.isnan(rows["ret"])).any():
        raise DataError(f"--excess needs RF, which is missing for {month_name(rows.time[lacking].min())}.")
    rows.columns["ret"] = (rows["ret"] + rf).round(15)


def to_contents(series: Series, factors: pd.DataFrame, fine_factors: pd.DataFrame, record: Record) -> Contents:
    monthly, daily = series.monthly, series.daily
    first, last = int(monthly.time.min()), int(monthly.time.max())
    if daily is not None:
        daily.asset, daily.names = codes_in(monthly.names, daily.names)[daily.asset], monthly.names
        daily.keep((daily.asset >= 0) & (daily.time >= first_day(first)) & (daily.time <= last_day(last)))
    covered = factors.set_axis(months_of(factors.index)).reindex(range(first, last + 1))
    lacking = covered.isna().to_numpy()
    if len(gaps := np.flatnonzero(lacking.any(axis=1))):
        names = ", ".join(covered.columns[lacking[gaps[0]]])
        record.note(f"No {names} for {month_name(first + gaps[0])}. A run that needs that month will be refused.")
    provenance = Provenance(record.sources, record.notes, record.caveats)
    return Contents(
        monthly=monthly,
        fine=daily or None,
        finest=series.finest if daily else "monthly",
        factors=factors,
        fine_factors=fine_factors,
        provenance=provenance,
    )
