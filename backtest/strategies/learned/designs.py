"""The models of daily, weekly and monthly returns. A length that is a plain number counts those periods."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span

HISTORY = Span(10, "y")
BAR_HISTORY = Span(3, "y")  # older days count by their returns alone
# Every design's first three views are of single periods, with a short, a middling and a long memory.
QUICKEST = 0
MIDDLING = 1
STEADIEST = 2
LASTING = slice(MIDDLING, STEADIEST + 1)

_FEATURES = (
    "absolute", "own absolute", "squares", "losses", "squared sums", "trends", "drawdown", "betas", "lagged beta",
    "seasons", "age",
)  # fmt: skip
_BAR_FEATURES = (
    "bar volatility", "own bar volatility", "range", "own overnight", "own wick", "bar betas", "overnight seasons",
    "cover",
)  # fmt: skip
_CONTEXT = ("constant", "size", "likeness", "length")
_CLIMATE = ("heat", "lull", "month")
_WEEK = Span(1, "w")
_QUARTER = Span(3, "m")


class View(NamedTuple):
    """Sums of `summed` consecutive returns, weighted by their age. One of single days may read their bars."""

    summed: int
    half_life: float
    reads_bars: bool = False


@dataclass(frozen=True)
class ModelDesign:
    """All that a model is, but for its weights.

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
        features: names in `features.FEATURES`, which count by how they differ among the assets.
        climate: further names there, which count by their mean over the assets. They help to set the level.
        context: the traits of a universe on which the weights that all assets share depend. A name in `climate`
            may be one.
        feature_history: how far back features read.
        half_lives_kept: how far back a view reads.
        horizons: the holding periods, beside a month, that have a level of their own.
        finds_hedges: whether the shape yields to hedges that are closer than it believes.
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
    climate: tuple[str, ...] = ()
    context: tuple[str, ...] = _CONTEXT
    feature_history: Span = HISTORY
    half_lives_kept: int = 6
    horizons: tuple[Span, ...] = ()
    finds_hedges: bool = False

    @property
    def reads_bars(self) -> bool:
        """Whether any of its views does."""
        return any(view.reads_bars for view in self.views)

    def periods(self, span: Span) -> int:
        """How many of this design's periods make up `span`."""
        return span.whole_periods(PERIODS_A_YEAR[self.frequency])


_FORMAT_1: dict[Frequency, ModelDesign] = {
    "daily": ModelDesign(
        "daily",
        reference=60,
        views=(View(1, 40), View(1, 200), View(1, 1000), View(5, 100), View(5, 500), View(21, 1000)),
        half_lives=(5, 20, 60, 250, 1000),
        summed=(View(5, 60), View(5, 500), View(21, 500)),
        trends=(5, 21, 63, 252, 756),
        judged_on=Span(1, "d"),
        turnover_weight=0.2,
        readout_pull=4.0,
        has_neighbours=True,
    ),
    "weekly": ModelDesign(
        "weekly",
        reference=20,
        views=(View(1, 20), View(1, 70), View(1, 250), View(4, 250)),
        half_lives=(3, 8, 20, 60, 200),
        summed=(View(4, 25), View(4, 150)),
        trends=(1, 4, 13, 52, 156),
        judged_on=_WEEK,
        turnover_weight=0.1,
        readout_pull=10.0,
    ),
    "monthly": ModelDesign(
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

DESIGNS: dict[Frequency, ModelDesign] = {
    "daily": replace(
        _FORMAT_1["daily"],
        views=(
            View(1, 40),
            View(1, 200),
            View(1, 1000),
            View(1, 15, reads_bars=True),
            View(1, 250, reads_bars=True),
            View(5, 100),
            View(5, 500),
            View(21, 1000),
        ),
        turnover_weight=0.0,  # the portfolio rule knows what trading costs, and the model does not
        readout_pull=20.0,
        features=(*_FEATURES, *_BAR_FEATURES),
        climate=(*_CLIMATE, "last bars", "cover"),
        context=(*_CONTEXT, "variety", "cover", "heat"),
        feature_history=Span(5, "y"),  # this and the next save about the time that bars take
        half_lives_kept=4,
        horizons=(_WEEK, _QUARTER),
        finds_hedges=True,
    ),
    "weekly": replace(
        _FORMAT_1["weekly"],
        climate=_CLIMATE,
        context=(*_CONTEXT, "variety"),
        horizons=(_WEEK, _QUARTER),
        finds_hedges=True,
    ),
    "monthly": replace(
        _FORMAT_1["monthly"],
        climate=_CLIMATE,
        context=(*_CONTEXT, "variety"),
        horizons=(_QUARTER,),
        finds_hedges=True,
    ),
}

# A file of weights says its format, and so its designs. Those of a released format never change.
FORMAT = 2
DESIGNS_BY_FORMAT = {1: _FORMAT_1, FORMAT: DESIGNS}
