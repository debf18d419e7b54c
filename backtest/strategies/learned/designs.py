"""The models of daily, weekly and monthly returns. A length that is a plain number counts those periods."""

from dataclasses import dataclass
from typing import NamedTuple

from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span

HISTORY = Span(10, "y")
# Every design's first three views are of single periods, with a short, a middling and a long memory.
QUICKEST = 0
STEADIEST = 2
LASTING = slice(QUICKEST + 1, STEADIEST + 1)

_FEATURES = (
    "absolute", "own absolute", "squares", "losses", "squared sums", "trends", "drawdown", "betas", "lagged beta",
    "seasons", "age",
)  # fmt: skip
_CONTEXT = ("constant", "size", "likeness", "length")


class View(NamedTuple):
    """Sums of `summed` consecutive returns, weighted by their age."""

    summed: int
    half_life: float


@dataclass(frozen=True)
class Design:
    """
    Attributes:
        reference: half-life of the volatility that standardises returns, and that the features are ratios to.
        views: one correlation matrix each. The last has the longest sums.
        half_lives: of the volatilities among the features, shortest first.
        summed: further volatilities, of sums, which see the lead and lag that single periods miss.
        trends: lengths of the past returns among the features.
        judged_on: training measures risk on sums of returns over this span. Days alone would teach a model of months
            to hedge too little, since their betas differ.
        turnover_weight: the loss, in log variance, of each unit traded from month to month.
        readout_pull: how strongly the readout is drawn toward its start. Noisier features need more.
        anchor_share: of the portfolio, which is left to sf-nl-lw. Few returns mislead the two in different ways.
        has_neighbours: whether correlations are exact enough to say which assets are alike.
        features: names in `features.FEATURES`.
        context: the traits of a universe on which the weights that all assets share depend.
    """

    frequency: Frequency
    reference: float
    views: tuple[View, ...]
    half_lives: tuple[float, ...]
    summed: tuple[View, ...]
    trends: tuple[int, ...]
    judged_on: Span
    turnover_weight: float
    readout_pull: float
    anchor_share: float = 0.0
    has_neighbours: bool = False
    features: tuple[str, ...] = _FEATURES
    context: tuple[str, ...] = _CONTEXT

    def periods(self, span: Span) -> int:
        """How many of this design's periods make up `span`."""
        return span.whole_periods(PERIODS_A_YEAR[self.frequency])


DESIGNS: dict[Frequency, Design] = {
    "daily": Design(
        "daily",
        reference=60,
        views=(
            View(1, 40),
            View(1, 200),
            View(1, 1000),
            View(5, 100),
            View(5, 500),
            View(21, 1000),
        ),
        half_lives=(5, 20, 60, 250, 1000),
        summed=(View(5, 60), View(5, 500), View(21, 500)),
        trends=(5, 21, 63, 252, 756),
        judged_on=Span(1, "d"),
        turnover_weight=0.2,
        readout_pull=4.0,
        has_neighbours=True,
    ),
    "weekly": Design(
        "weekly",
        reference=20,
        views=(View(1, 20), View(1, 70), View(1, 250), View(4, 250)),
        half_lives=(3, 8, 20, 60, 200),
        summed=(View(4, 25), View(4, 150)),
        trends=(1, 4, 13, 52, 156),
        judged_on=Span(1, "w"),
        turnover_weight=0.1,
        readout_pull=10.0,
    ),
    "monthly": Design(
        "monthly",
        reference=18,
        views=(View(1, 12), View(1, 36), View(1, 120), View(3, 120)),
        half_lives=(2, 5, 12, 30, 90),
        summed=(View(3, 12), View(3, 60)),
        trends=(1, 3, 6, 12, 36),
        judged_on=Span(2, "w"),
        turnover_weight=0.05,
        readout_pull=20.0,
        anchor_share=0.4,
    ),
}
