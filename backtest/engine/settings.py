"""Every choice that shapes a backtest's numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from backtest.core.errors import SettingsError, unknown
from backtest.core.months import parse_month
from backtest.strategies.portfolio.rules import Rule

Accounting = Literal["standard", "paper"]
Sizes = int | Iterable[int] | None

# Variance given up per unit of cost saved: 2 / (risk aversion x months that a trade pays off for).
PENALTY_PER_COST = 0.01


@dataclass(frozen=True)
class Settings:
    """See `run` for the meaning of each."""

    top: tuple[int, ...] = ()
    window: int = 120
    cost_bps: float = 50.0
    start: str | None = None
    end: str | None = None
    seed: int = 0
    factors: tuple[str, ...] | None = None
    long_only: bool = False
    max_weight: float | None = None
    gross: float | None = None
    cost_aware: bool = False
    trade_penalty: float | None = None
    rebalance: int = 1
    expanding: bool = False
    borrow_bps: float = 0.0
    accounting: str = "standard"
    device: str = "cpu"

    def __post_init__(self) -> None:
        counts = [*(("top", size, 1) for size in self.top), ("window", self.window, 3)]
        for name, value, least in [*counts, ("rebalance", self.rebalance, 1), ("seed", self.seed, 0)]:
            if not isinstance(value, Integral) or not least <= int(value) < 2**32:
                raise SettingsError(f"--{name} must be a whole number of at least {least}, not {value}.")
        for name in ("cost_bps", "borrow_bps", "trade_penalty"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise SettingsError(f"--{name.replace('_', '-')} must be a number that is not negative.")
        if self.accounting not in ("standard", "paper"):
            raise unknown("--accounting", self.accounting, ("standard", "paper"))
        bounds = [parse_month(month) for month in (self.start, self.end) if month is not None]
        if bounds != sorted(bounds):
            raise SettingsError(f"--start {self.start} is after --end {self.end}.")
        self.rule.check_feasible(min(self.top, default=2**32))

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """None stands for every eligible asset."""
        return self.top or (None,)

    @property
    def rule(self) -> Rule:
        default = PENALTY_PER_COST * self.cost_bps / 1e4 if self.cost_aware else 0.0
        penalty = default if self.trade_penalty is None else self.trade_penalty
        return Rule(self.long_only, self.max_weight, self.gross, penalty)


def sizes_from(top: Sizes) -> tuple[int, ...]:
    sizes = () if top is None else top if isinstance(top, Iterable) else (top,)
    return tuple(int(size) if isinstance(size, Integral) else size for size in sorted(set(sizes)))


def names_from(names: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names))
