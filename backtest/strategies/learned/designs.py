"""The models of daily, weekly and monthly returns. A length that is a plain number counts those periods."""

from dataclasses import dataclass
from typing import NamedTuple

from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span

HISTORY = Span(10, "y")
QUICKEST, STEADIEST = 0, 2  # places among a design's correlations


class CorrelationView(NamedTuple):
    """Sums of `summed` consecutive returns, weighted by their age."""

    summed: int
    half_life: float


@dataclass(frozen=True)
class Design:
    """
    Attributes:
        reference: half-life of the volatility that standardises returns, and that the features are ratios to.
        correlations: one correlation matrix each. The last has the longest sums.
        half_lives: of the volatilities among the features, shortest first.
        summed: further volatilities, of sums, which see the lead and lag that single periods miss.
        trends: lengths of the past returns among the features.
        judged_on: training measures risk on sums of returns over this span. Days alone would teach a model of months
            to hedge too little, since their betas differ.
        turnover_weight: the loss, in log variance, of each unit traded from month to month.
        readout_pull: how strongly the readout is drawn toward its start. Noisier features need more.
        anchor_share: of the portfolio, which is left to sf-nl-lw. Few returns mislead the two in different ways.
        has_neighbours: whether correlations are exact enough to say which assets are alike.
    """

    frequency: Frequency
    reference: float
    correlations: tuple[CorrelationView, ...]
    half_lives: tuple[float, ...]
    summed: tuple[CorrelationView, ...]
    trends: tuple[int, ...]
    judged_on: Span
    turnover_weight: float
    readout_pull: float
    anchor_share: float = 0.0
    has_neighbours: bool = False

    def periods(self, span: Span) -> int:
        return span.whole_periods(PERIODS_A_YEAR[self.frequency])


DESIGNS: dict[Frequency, Design] = {
    "daily": Design(
        "daily",
        reference=60,
        correlations=(
            CorrelationView(1, 40),
            CorrelationView(1, 200),
            CorrelationView(1, 1000),
            CorrelationView(5, 100),
            CorrelationView(5, 500),
            CorrelationView(21, 1000),
        ),
        half_lives=(5, 20, 60, 250, 1000),
        summed=(CorrelationView(5, 60), CorrelationView(5, 500), CorrelationView(21, 500)),
        trends=(5, 21, 63, 252, 756),
        judged_on=Span(1, "d"),
        turnover_weight=0.2,
        readout_pull=4.0,
        has_neighbours=True,
    ),
    "weekly": Design(
        "weekly",
        reference=20,
        correlations=(CorrelationView(1, 20), CorrelationView(1, 70), CorrelationView(1, 250), CorrelationView(4, 250)),
        half_lives=(3, 8, 20, 60, 200),
        summed=(CorrelationView(4, 25), CorrelationView(4, 150)),
        trends=(1, 4, 13, 52, 156),
        judged_on=Span(1, "w"),
        turnover_weight=0.1,
        readout_pull=10.0,
    ),
    "monthly": Design(
        "monthly",
        reference=18,
        correlations=(CorrelationView(1, 12), CorrelationView(1, 36), CorrelationView(1, 120), CorrelationView(3, 120)),
        half_lives=(2, 5, 12, 30, 90),
        summed=(CorrelationView(3, 12), CorrelationView(3, 60)),
        trends=(1, 3, 6, 12, 36),
        judged_on=Span(2, "w"),
        turnover_weight=0.05,
        readout_pull=20.0,
        anchor_share=0.4,
    ),
}
