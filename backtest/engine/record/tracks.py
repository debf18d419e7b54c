"""A track is one row of a run's summary: a strategy or a given portfolio, at one size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.core.time.calendar import timestamps
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.job import Book, Job
from backtest.engine.ledger.accounting import Account, account_for
from backtest.engine.ledger.drift import Holding
from backtest.engine.work.walk import Walk


@dataclass(frozen=True, kw_only=True)
class Track:
    """
    Attributes:
        book: None for a given portfolio.
        holdings: after each of its own stops.
        decisions: one for each of the run's trades. A given portfolio has none.
        weights: at each of the run's trades.
    """

    label: str
    top: int | None
    book: Book | None
    holdings: list[Holding]
    account: Account
    decisions: list[Decision]
    weights: list[Floats]

    def table(self, days: Ints, columns: dict[str, Any]) -> pa.Table:
        """date, strategy and top, and then these columns, each with a value for each of the (n,) days."""
        label = pa.DictionaryArray.from_arrays(np.zeros(len(days), "int32"), pa.array([self.label], pa.string()))
        sizes = pa.repeat(pa.scalar(self.top, pa.int64()), len(days))
        return pa.table({"date": timestamps(days), "strategy": label, "top": sizes, **columns})


def strategy_tracks(job: Job, walk: Walk) -> list[Track]:
    """Those of the books that finished."""
    return [
        Track(
            label=job.strategies[book.strategy].label,
            top=book.top,
            book=book,
            holdings=ledger.holdings,
            account=walk.accounts[book],
            decisions=ledger.decisions,
            weights=[one.weights for one in ledger.decisions],
        )
        for book, ledger in walk.ledgers.items()
    ]


def given_tracks(job: Job, walk: Walk) -> tuple[list[Track], list[str]]:
    """Each given portfolio, the same beside every size, and a message for each that failed."""
    tracks = []
    failures = []
    for label, given in job.given.items():
        holdings = [Holding(stop, *held, np.nan) for stop, held in zip(given.stops, given.held, strict=True)]
        try:
            account = account_for(job, walk.earnings, holdings)
        except EstimationError as error:
            failures.append(f"{label} failed: {error}.")
            continue
        tracks += [
            Track(
                label=label, top=top, book=None, holdings=holdings, account=account, decisions=[], weights=given.weights
            )
            for top in job.settings.sizes
        ]
    return tracks, failures
