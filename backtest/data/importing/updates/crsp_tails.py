"""What a store remembers of CRSP's files, since the next update may not repeat it.

A delisting in an unfinished month waits for that month's end. Its imputed return depends on the last exchange.
"""

import numpy as np

from backtest.core.time.months import last_day, month_of
from backtest.data.importing.crsp_rules import ACTIVE, NO_EXCHANGE, CrspTables
from backtest.data.store.contents import Tail
from backtest.data.store.rows import Rows, concatenate, with_names

_IS_FATE = "is_fate"  # the row came from `CrspTables.fates`


def recall(tails: dict[Tail, Rows], tables: CrspTables) -> None:
    """Add what a store's `tails` remember to an update's tables."""
    if len(tails.get("delistings", ())):
        _take_up(tails["delistings"], tables)
    if "exchanges" in tails:
        known = tails["exchanges"]
        tables.stored_exchanges = dict(zip(known.names[known.asset], known["exchange"].tolist(), strict=True))


def remember(tails: dict[Tail, Rows], tables: CrspTables, monthly: Rows, last_month: int) -> None:
    """Bring the `tails` up to date with an import's `monthly` rows. `last_month` is the store's last whole one."""
    if "daily" in tails:
        tails["delistings"] = _still_waiting(tables, tails["daily"], last_month)
    if "exchange" in monthly.columns:
        tails["exchanges"] = _last_exchanges(monthly, tails.get("exchanges"))


def _last_exchanges(monthly: Rows, stored: Rows | None) -> Rows:
    listed = monthly.only(["exchange"]).take(monthly["exchange"] != NO_EXCHANGE)
    listed = listed.take(listed.lasts())
    listed.time = last_day(listed.time)
    if stored is not None:
        listed = concatenate([stored.copy(), listed])
        listed.sort()
    return listed.take(listed.lasts())


def _still_waiting(tables: CrspTables, tail: Rows, last_month: int) -> Rows:
    """The delistings after `last_month`, up to the last day of the `tail`."""
    parts = [_reported(events, tail, is_fate=False) for events in tables.delistings if len(events)]
    parts += [_reported(events, tail, is_fate=True) for events in tables.fates if len(events)]
    if not parts or not len(tail):
        return tail.only([]).take(slice(0))
    waiting = concatenate(parts)
    waiting.keep((month_of(waiting.time) > last_month) & (waiting.time <= tail.time.max()))
    waiting.sort()
    return waiting


def _reported(events: Rows, tail: Rows, is_fate: bool) -> Rows:
    reported = with_names(events.take(events["reason"] != ACTIVE), tail.names)
    reported.columns[_IS_FATE] = np.full(len(reported), is_fate)
    return reported


def _take_up(waiting: Rows, tables: CrspTables) -> None:
    """Add them to an update's tables, unless it reports that security's delisting itself."""
    is_news = np.ones(len(waiting.names), bool)
    for events in filter(len, (*tables.delistings, *tables.fates)):
        is_news &= ~np.isin(waiting.names, events.names[events.asset[events["reason"] != ACTIVE]])
    news = waiting.take(is_news[waiting.asset])
    is_fate = news.columns.pop(_IS_FATE)
    for home, chosen in ((tables.delistings, ~is_fate), (tables.fates, is_fate)):
        if chosen.any():
            home.append(news.take(chosen))
