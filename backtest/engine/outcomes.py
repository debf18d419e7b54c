"""What each holding went on to earn. Only the accounting reads this."""

import numpy as np

from backtest.data.panel import Panel
from backtest.engine.universe import Universe


class Outcomes:
    """By row of the universe.

    Attributes:
        known: whether the asset has a return in the next month.
        earned: that return. Failing that, the later return that closes the gap, or else 0.
        closed_later: whether `earned` is such a later return.
    """

    def __init__(self, panel: Panel, universe: Universe) -> None:
        rows = universe.rows
        present = np.flatnonzero(~np.isnan(rows["ret"]))
        here, following = present[:-1], present[1:]
        same = rows.asset[here] == rows.asset[following]
        self.known, self.closed_later = np.zeros((2, len(rows)), bool)
        self.known[here] = same & (rows.time[following] == rows.time[here] + 1)
        self.closed_later[here] = same & ~self.known[here] & (rows["spans_gap"] | rows["delisted"])[following]
        self.earned = np.zeros(len(rows))
        self.earned[here] = np.where((self.known | self.closed_later)[here], rows["ret"][following], 0)

        # A gap that is still open when the backtest ends may close later in the store.
        finals = present[np.append(~same, True)]
        finals = finals[(rows.time[finals] < universe.last) & ~rows["delisted"][finals]]
        if len(finals) and universe.last < panel.last_month:
            final_of = np.full(len(rows.names), -1)
            final_of[rows.asset[finals]] = finals
            later = panel.rows(universe.last + 1, None, final_of >= 0)
            later.keep(~np.isnan(later["ret"]))
            later.keep(~later.same_asset() & (later["spans_gap"] | later["delisted"]))
            self.earned[final_of[later.asset]] = later["ret"]
            self.closed_later[final_of[later.asset]] = True
