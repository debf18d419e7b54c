"""The options that turn a forecast into weights: the objective, the limits and the costs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from backtest.core.options import Fraction, Options
from backtest.engine.settings.declaration import Saved, Term, in_brief, setting

Objective = Literal["variance", "mean-variance", "tracking-error", "risk-parity", "diversification"]
_OBJECTIVE_NAMES = {
    "variance": "minimum-variance",
    "tracking-error": "minimum-tracking-error",
    "diversification": "maximum-diversification",
}


def _objective_words(saved: Saved) -> str:
    objective = saved["objective"]
    if objective == "mean-variance":
        return f"mean-variance portfolios on {saved['signal'] or 'momentum'}"
    return f"{_OBJECTIVE_NAMES.get(objective, objective)} portfolios"


def _limit_words(saved: Saved) -> str:
    return f"limits {in_brief(saved['limits'])}" if saved["limits"] else ""


def _benchmark_words(saved: Saved) -> str:
    return f"the benchmark {in_brief(saved['benchmark'])}" if saved["benchmark"] else ""


def _penalty_words(saved: Saved) -> str:
    if saved["trade_penalty"] is not None:
        return f"trade penalty {saved['trade_penalty']:g}"
    return "cost-aware" if saved["cost_aware"] else ""


def _cost_words(saved: Saved) -> str:
    if saved["cost_attribute"]:
        return f"each asset's own cost ({saved['cost_attribute']})"
    return f"costs of {saved['cost_bps']:g} bp"


@dataclass(frozen=True, kw_only=True)
class PortfolioSettings(Options):
    objective: Objective = setting(
        "variance", "What the portfolio optimises.", affects="portfolio", term=Term("objective", _objective_words)
    )
    signal: str | None = setting(
        None,
        "For mean-variance: momentum, the default, or an attribute.",
        affects="portfolio",
        term=Term("objective", _objective_words),
        metavar="NAME",
    )
    long_only: bool = setting(False, "No short positions.", affects="portfolio", term=Term("rules", "long only"))
    max_weight: Fraction | None = setting(
        None,
        "The largest position, long or short, such as 0.05.",
        affects="portfolio",
        term=Term("rules", "weights up to {:g}"),
    )
    gross: Fraction | None = setting(
        None,
        "The largest sum of |w|. 1.6 is 130/30.",
        affects="portfolio",
        term=Term("rules", "gross exposure up to {:g}"),
    )
    max_turnover: Fraction | None = setting(
        None,
        "The largest sum of |trades| at one trade, such as 0.1.",
        affects="portfolio",
        term=Term("rules", "turnover up to {:g}"),
    )
    max_names: int | None = setting(
        None,
        "Hold at most N assets.",
        affects="portfolio",
        term=Term("rules", "up to {:g} names"),
        metavar="N",
        low=1,
    )
    min_position: Fraction | None = setting(
        None,
        "The smallest position that is held at all, long or short, such as 0.005.",
        affects="portfolio",
        term=Term("rules", "positions of at least {:g}"),
    )
    max_tracking_error: Fraction | None = setting(
        None,
        "The largest predicted annual tracking error, such as 3%.",
        affects="portfolio",
        term=Term("rules", "tracking error up to {:g}"),
    )
    benchmark: Path | Any | None = setting(
        None,
        "The benchmark's weights, asset,weight or date,asset,weight. By default cap weights.",
        affects="portfolio",
        term=Term("rules", _benchmark_words),
        metavar="FILE",
    )
    target_vol: Fraction | None = setting(
        None,
        "Invest as much as gives this predicted annual SD, such as 8%. The rest is cash at RF.",
        affects="portfolio",
        term=Term("rules", "target volatility {:g}"),
    )
    max_leverage: Fraction | None = setting(
        None,
        "With --target-vol, the most that weights may sum to. By default 1.",
        affects="portfolio",
        term=Term("rules", "leverage up to {:g}"),
    )
    limits: Path | Any | None = setting(
        None,
        "A table of limits: on,name,min,max.",
        affects="portfolio",
        term=Term("rules", _limit_words),
        metavar="FILE",
    )
    cost_bps: float = setting(
        50.0,
        "Cost per unit traded, in basis points.",
        affects=("accounting", "portfolio"),
        term=Term("costs", _cost_words),
        low=0,
    )
    cost_attribute: str | None = setting(
        None,
        "The attribute with each asset's own cost in basis points.",
        affects=("accounting", "portfolio"),
        term=Term("costs", _cost_words),
        metavar="NAME",
    )
    cost_aware: bool = setting(
        False, "Weigh variance against the cost of trading.", affects="portfolio", term=Term("rules", _penalty_words)
    )
    trade_penalty: float | None = setting(
        None,
        "Set --cost-aware's penalty, in monthly variance per unit traded.",
        affects="portfolio",
        term=Term("rules", _penalty_words),
        low=0,
    )
    borrow_bps: float = setting(
        0.0,
        "Yearly fee on short positions, in basis points.",
        affects="accounting",
        term=Term("costs", "{:g} bp a year on short positions"),
        low=0,
    )

    @property
    def reference_cost(self) -> float:
        """The cost in basis points that the trade penalty stands for."""
        return self.cost_bps or (PortfolioSettings.cost_bps if self.cost_attribute else 0.0)
