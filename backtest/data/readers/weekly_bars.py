"""Weekly bars that are dated by their first day, as Yahoo dates them whatever the weekday."""

import calendar
from typing import NamedTuple

import numpy as np

from backtest.core.errors import DataError, first_few
from backtest.core.time.calendar import DAYS_A_WEEK
from backtest.core.time.trading_days import FRIDAY, MONDAY, weekday_from, weekday_of
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.week_evidence import dated_by
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, distinct

_MOST_IN_A_STUB = 2  # rows of a new listing: one bar, and the latest quote


class BarFile(NamedTuple):
    """A file, and the weekdays on which its source may begin a weekly bar."""

    observed: Observed
    opening_weekdays: tuple[int, ...]


def date_by_closes(files: list[BarFile], options: ImportOptions, record: Record) -> None:
    """Move each such bar to the last weekday of its seven days. What the files leave in doubt is refused."""
    if options.dated_by_start:
        files = [BarFile(one.observed, tuple(range(DAYS_A_WEEK))) for one in files]
    elif options.shift == 0:
        return
    bars, assets_by_weekday = _bars_among(files)
    if options.dated_by_start and not assets_by_weekday:
        raise DataError("--dated-by-start needs weekly prices that are all dated on one weekday.")
    _refuse_unlike_weeks(assets_by_weekday)
    for weekday in assets_by_weekday:
        if options.dated_by_start or _are_dated_by_start(bars, weekday, options):
            for observed in bars:
                _move_to_closes(observed.rows, weekday)
                observed.dates_are_exact = True
            record.note(
                f"Weekly bars dated on {calendar.day_name[weekday]}s are read as beginning on that day, as Yahoo dates "
                "them, and are moved to their last weekday."
                + ("" if options.dated_by_start else " Pass --shift 0 if they are dated by their close.")
            )


def _bars_among(files: list[BarFile]) -> tuple[list[Observed], dict[int, list[str]]]:
    """The files that may be dated by their weeks' first days, and their assets by that weekday."""
    assets_by_weekday: dict[int, list[str]] = {}
    bars = []
    for observed, opening_weekdays in files:
        if not opening_weekdays or "price" not in observed.rows.columns or not len(observed.rows):
            continue
        weekdays = _weekdays_of_bars(observed.rows)
        if not weekdays and len(observed.rows) <= _MOST_IN_A_STUB:
            bars.append(observed)  # it goes along with the others
        elif weekdays and set(weekdays.values()) <= set(opening_weekdays):
            bars.append(observed)
            for asset, weekday in weekdays.items():
                assets_by_weekday.setdefault(weekday, []).append(asset)
    return bars, assets_by_weekday


def _refuse_unlike_weeks(assets_by_weekday: dict[int, list[str]]) -> None:
    if len(assets_by_weekday) > 1:
        listing = ", and on ".join(
            f"{calendar.day_name[weekday]} for {first_few(assets, len(assets), 3)}"
            for weekday, assets in sorted(assets_by_weekday.items())
        )
        raise DataError(
            f"Weekly bars begin on {listing}, so their returns cover different days. Download daily prices, or all "
            "weekly ones from the same first date."
        )


def _are_dated_by_start(bars: list[Observed], weekday: int, options: ImportOptions) -> bool:
    """No week closes on Monday by custom. On Friday most do, and so only evidence or the user can say."""
    if weekday == MONDAY:
        return True
    if weekday == FRIDAY and options.shift is not None:
        return False
    evidence = dated_by([one.rows for one in bars], weekday)
    if evidence is None and weekday == FRIDAY:
        raise DataError(
            f"{bars[0].name} has weekly bars dated on Fridays, and does not show whether each week ends or begins "
            "then. Pass --shift 0 if each close is that Friday's, as after resampling with W-FRI. Pass "
            "--dated-by-start if they are Yahoo's own weekly bars, which close on the next Thursday."
        )
    return evidence != "close"


def _weekdays_of_bars(rows: Rows) -> dict[str, int]:
    """Each asset's one weekday. Empty unless the bars are weekly and never leave it, as closes do for a holiday."""
    is_priced_row_of_one_asset = (rows.asset == rows.asset[:1]) & ~np.isnan(rows["price"])
    days_of_one_asset = distinct(rows.time[is_priced_row_of_one_asset])
    if len(days_of_one_asset) > 1 and np.median(np.diff(days_of_one_asset)) == 1:  # a quick end for daily files
        return {}
    rows.sort()
    priced = rows.only([]).take(~np.isnan(rows["price"]))
    steps = np.diff(priced.time)[priced.same_asset()[1:]]
    if not len(steps) or np.median(steps) != DAYS_A_WEEK:
        return {}
    bars = priced.take(~priced.ends_asset())  # the last row may be the latest quote, under its own date
    weekdays = weekday_of(bars.time)
    if (np.diff(weekdays)[bars.same_asset()[1:]] != 0).any():
        return {}
    lasts = bars.lasts()
    return dict(zip(bars.names[bars.asset[lasts]], weekdays[lasts].tolist(), strict=True))


def _move_to_closes(rows: Rows, weekday: int) -> None:
    """For sorted rows. Where a bar and a later quote share a week, the quote is its close."""
    rows.keep(~np.isnan(rows["price"]))
    days = rows.time
    starts = days - (weekday_of(days) - weekday) % DAYS_A_WEEK
    rows.time = weekday_from(starts + DAYS_A_WEEK - 1, "backward")
    is_overtaken = rows.same_asset()[1:] & (np.diff(rows.time) == 0) & (np.diff(days) > 0)
    rows.keep(np.append(~is_overtaken, True))
