"""The options of a backtest. Each is declared here, once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from backtest.core.errors import SettingsError
from backtest.core.options import Options, option
from backtest.core.time.spans import DEFAULT_WINDOWS, MONTH, Frequency, Span

Objective = Literal["variance", "mean-variance", "tracking-error", "risk-parity", "diversification"]
_SPANS = ("window", "rebalance", "min_history")
ONLY_FOR_RUNS = ("end", "borrow_bps", "accounting", "score", "scheduler")  # and not for one portfolio
_LARGEST = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """Every choice that shapes a backtest's numbers."""

    top: tuple[int, ...] = option(
        (), "Hold the J largest assets, such as 50,100,200. By default all.", metavar="SIZES", low=1, high=_LARGEST
    )
    frequency: Frequency | None = option(
        None,
        "Of the returns that estimators see and SD is measured on. By default monthly, or weekly in a weekly store.",
    )
    window: Span | None = option(
        None, "History for each estimate, in d, w, m or y. By default 120m, 260w or 1260d.", metavar="SPAN"
    )
    rebalance: Span = option(MONTH, "Time between trades, such as 3m, 1w or 21d.", metavar="SPAN")
    min_history: Span | None = option(None, "History that an asset needs. By default the window.", metavar="SPAN")
    expanding: bool = option(False, "Estimate on all the history that the held assets share.")
    start: str | None = option(None, "The first out-of-sample month.", metavar="YYYY-MM")
    end: str | None = option(None, "The last out-of-sample month.", metavar="YYYY-MM")
    assets: Path | tuple[str, ...] | None = option(None, "Hold only the assets that this file lists.", metavar="FILE")
    random: int | None = option(None, "Hold N assets drawn by --seed from those eligible.", metavar="N", low=1)
    max_correlation: float = option(0.99, "Assets correlated above this share one weight.", low=0.5, high=1)
    keep_cash: bool = option(False, "Do not leave out assets that have almost no risk.")
    seed: int = option(0, "The same seed gives the same results.", low=0, high=_LARGEST)
    factors: tuple[str, ...] | None = option(
        None, "Factor columns, such as Mkt-RF,SMB,HML,Mom. By default FF3.", metavar="NAMES"
    )
    objective: Objective = option("variance", "What the portfolio optimises.")
    signal: str | None = option(None, "For mean-variance: momentum, the default, or an attribute.", metavar="NAME")
    long_only: bool = option(False, "No short positions.")
    max_weight: float | None = option(None, "The largest position, long or short, such as 0.05.")
    gross: float | None = option(None, "The largest sum of |w|. 1.6 is 130/30.")
    limits: Path | Any | None = option(None, "A table of limits: on,name,min,max.", metavar="FILE")
    cost_bps: float = option(50.0, "Cost per unit traded, in basis points.", low=0)
    cost_attribute: str | None = option(
        None, "The attribute with each asset's own cost in basis points.", metavar="NAME"
    )
    cost_aware: bool = option(False, "Weigh variance against the cost of trading.")
    trade_penalty: float | None = option(
        None, "Set --cost-aware's penalty, in monthly variance per unit traded.", low=0
    )
    borrow_bps: float = option(0.0, "Yearly fee on short positions, in basis points.", low=0)
    accounting: Literal["standard", "paper"] = option(
        "standard", "paper: drift by excess returns, and leave exits out of turnover."
    )
    score: bool = option(False, "Score the forecasts: QLIKE, Frobenius loss and bias statistics.")
    device: str = option("cpu", "Where networks are trained and run.", metavar="cpu|cuda")

    def __post_init__(self) -> None:
        vars(self)["_as_given"] = {name: getattr(self, name) for name in _SPANS}
        self._check_units(self.frequency)
        super().__post_init__()
        object.__setattr__(self, "top", tuple(sorted(set(self.top))))
        if self.random and self.random < max(self.top, default=0):
            raise SettingsError(f"--top {max(self.top)} cannot be chosen from --random {self.random}.")

    def _check_units(self, frequency: str | None) -> None:
        for name, span in vars(self)["_as_given"].items():
            check_unit(span, frequency, f"--{name.replace('_', '-')}")

    def with_default_frequency(self, frequency: Frequency) -> Self:
        self._check_units(self.frequency or frequency)
        return replace(self, frequency=self.frequency or frequency)

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """None stands for every eligible asset."""
        return self.top or (None,)

    @property
    def run_frequency(self) -> Frequency:
        return self.frequency or "monthly"

    @property
    def run_window(self) -> Span:
        return self.window or DEFAULT_WINDOWS[self.run_frequency]

    @property
    def reference_cost(self) -> float:
        """The cost in basis points that the trade penalty stands for."""
        return self.cost_bps or (Settings.cost_bps if self.cost_attribute else 0.0)

    def as_json(self) -> dict[str, Any]:
        """Months are bare numbers in a monthly run, as on the command line."""
        plain = super().as_json() | {"frequency": self.run_frequency, "window": str(self.run_window)}
        for name in _SPANS:
            if self.run_frequency == "monthly" and plain[name] and plain[name].endswith("m"):
                plain[name] = Span.parse(plain[name]).count
        return plain


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    """Where a backtest's code comes from, and where it runs."""

    plugins: tuple[Path, ...] = option(
        (), "A file that registers your own estimators.", metavar="FILE.py", flag="--plugin", repeatable=True
    )
    jobs: int | None = option(None, "Cores to use. By default all.")
    scheduler: str | None = option(None, "Send the work to this Dask scheduler.", metavar="ADDRESS")


def check_unit(span: object, frequency: str | None, what: str) -> None:
    """A bare number means months, which at another frequency is rarely what was meant."""
    if str(span).strip().isdigit() and str(frequency).lower() in ("weekly", "daily"):
        raise SettingsError(
            f"{what} {span} needs a unit at {frequency} frequency: {span}d for days, {span}w, {span}m or {span}y."
        )


def files_read(settings: Settings, execution: Execution, *others: object) -> list[Path]:
    """The files that these options name, which no output may replace."""
    named = [settings.assets, settings.limits, *execution.plugins, *others]
    return [Path(one) for one in named if isinstance(one, str | Path)]
