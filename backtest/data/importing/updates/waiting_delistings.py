"""CRSP's delistings in an unfinished month wait in the store, since the next update may not repeat them."""

import numpy as np

from backtest.core.time.months import month_of
from backtest.data.importing.crsp_rules import ACTIVE, CrspTables
from backtest.data.store.rows import Rows, concatenate, with_names

_IS_FATE = "is_fate"  # the row came from `CrspTables.fates`


def still_waiting(tables: CrspTables, tail: Rows, last_month: int) -> Rows:
    """The delistings after `last_month`, up to the last day of the `tail`."""
    parts = [_reported(events, tail, is_fate=False) for events in tables.delistings]
    parts += [_reported(events, tail, is_fate=True) for events in tables.fates]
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


def take_up(waiting: Rows, tables: CrspTables) -> None:
    """Add them to an update's tables, unless it reports that security's delisting itself."""
    is_news = np.ones(len(waiting.names), bool)
    for events in (*tables.delistings, *tables.fates):
        is_news &= ~np.isin(waiting.names, events.names[events.asset[events["reason"] != ACTIVE]])
    news = waiting.take(is_news[waiting.asset])
    is_fate = news.columns.pop(_IS_FATE)
    for home, chosen in ((tables.delistings, ~is_fate), (tables.fates, is_fate)):
        if chosen.any():
            home.append(news.take(chosen))
