"""The options that choose the assets, the dates and the history that estimators see."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from backtest.core.errors import SettingsError
from backtest.core.options import Options
from backtest.core.time.spans import DEFAULT_WINDOWS, MONTH, Frequency, Span
from backtest.engine.settings.declaration import Saved, Term, in_brief, setting

_SPANS = ("window", "rebalance", "min_history")
_LARGEST = 2**32 - 1  # seeds and sizes go into 32-bit words


def _window_words(saved: Saved) -> str:
    kind = "expanding window" if saved["expanding"] else "window"
    return f"{Span.parse(saved['window']).adjective} {kind}"


def _rebalancing_words(saved: Saved) -> str:
    return f"rebalanced every {Span.parse(saved['rebalance']).words.removeprefix('1 ')}"


def _history_words(saved: Saved) -> str:
    history = Span.parse(saved["min_history"] or saved["window"])
    return "" if history == Span.parse(saved["window"]) else f"assets with {history.words} of history"


def _assets_words(saved: Saved) -> str:
    return f"only the assets {in_brief(saved['assets'])}" if saved["assets"] else ""


def _random_words(saved: Saved) -> str:
    return f"{saved['random']:,} random assets (seed {saved['seed']})" if saved["random"] else ""


def _seed_words(saved: Saved) -> str:
    """A random universe names the seed itself."""
    return f"seed {saved['seed']}" if saved["seed"] and not saved["random"] else ""


def _factor_words(saved: Saved) -> str:
    return f"factors {', '.join(saved['factors'])}" if saved["factors"] else ""


@dataclass(frozen=True, kw_only=True)
class SampleSettings(Options):
    top: tuple[int, ...] = setting(
        (),
        "Hold the J largest assets, such as 50,100,200. By default all.",
        affects="universe",
        term=None,  # tables have a column for J
        metavar="SIZES",
        low=1,
        high=_LARGEST,
    )
    frequency: Frequency | None = setting(
        None,
        "Of the returns that estimators see and SD is measured on. By default monthly, or weekly in a weekly store.",
        affects=("window", "universe", "accounting"),
        term=Term("frequency", lambda saved: f"{saved['frequency']} data"),
    )
    window: Span | None = setting(
        None,
        "History for each estimate, in d, w, m or y. By default 120m, 260w or 1260d.",
        affects=("window", "universe"),
        term=Term("window", _window_words),
        metavar="SPAN",
    )
    rebalance: Span = setting(
        MONTH,
        "Time between trades, such as 3m, 1w or 21d.",
        affects=("universe", "forecast"),  # it is also the forecast's horizon
        term=Term("rebalancing", _rebalancing_words),
        metavar="SPAN",
    )
    expanding: bool = setting(
        False,
        "Estimate on all the history that the held assets share.",
        affects="window",
        term=Term("window", _window_words),
    )
    start: str | None = setting(
        None,
        "The first out-of-sample month.",
        affects="universe",
        term=None,  # runs are compared on the dates that they share
        metavar="YYYY-MM",
    )
    end: str | None = setting(None, "The last out-of-sample month.", affects="extent", term=None, metavar="YYYY-MM")
    assets: Path | tuple[str, ...] | None = setting(
        None,
        "Hold only the assets that this file lists.",
        affects="universe",
        term=Term("universe", _assets_words),
        metavar="FILE",
    )
    random: int | None = setting(
        None,
        "Hold N assets drawn by --seed from those eligible.",
        affects="universe",
        term=Term("universe", _random_words),
        metavar="N",
        low=1,
    )
    min_history: Span | None = setting(
        None,
        "History that an asset needs. By default the window.",
        affects="universe",
        term=Term("universe", _history_words),
        metavar="SPAN",
    )
    max_correlation: float = setting(
        0.99,
        "Assets correlated above this share one weight.",
        affects="forecast",
        term=Term("universe", "assets correlated above {:g} merged"),
        low=0.5,
        high=1,
    )
    keep_cash: bool = setting(
        False,
        "Do not leave out assets that have almost no risk.",
        affects=("universe", "forecast"),
        term=Term("universe", "cash-like assets kept"),
    )
    seed: int = setting(
        0,
        "The same seed gives the same results.",
        affects=("inputs", "universe"),
        term=Term("seed", _seed_words),
        low=0,
        high=_LARGEST,
    )
    factors: tuple[str, ...] | None = setting(
        None,
        "Factor columns, such as Mkt-RF,SMB,HML,Mom. By default FF3.",
        affects="inputs",
        term=Term("factors", _factor_words),
        metavar="NAMES",
    )

    def __post_init__(self) -> None:
        # A Span no longer shows whether its unit was typed, and the frequency may be known only with the store.
        vars(self)["_spans_as_given"] = {name: getattr(self, name) for name in _SPANS}
        self._check_units(self.frequency)
        super().__post_init__()
        object.__setattr__(self, "top", tuple(sorted(set(self.top))))
        if self.random and self.random < max(self.top, default=0):
            raise SettingsError(f"--top {max(self.top)} cannot be chosen from --random {self.random}.")

    def _check_units(self, frequency: str | None) -> None:
        for name, span in vars(self)["_spans_as_given"].items():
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

    def as_json(self) -> dict[str, Any]:
        """Months are bare numbers in a monthly run, as on the command line."""
        plain = super().as_json() | {"frequency": self.run_frequency, "window": str(self.run_window)}
        for name in _SPANS:
            if self.run_frequency == "monthly" and plain[name] and plain[name].endswith("m"):
                plain[name] = Span.parse(plain[name]).count
        return plain


def check_unit(span: object, frequency: str | None, what: str) -> None:
    """A bare number means months, which at another frequency is rarely what was meant."""
    if str(span).strip().isdigit() and str(frequency).lower() in ("weekly", "daily"):
        raise SettingsError(
            f"{what} {span} needs a unit at {frequency} frequency: {span}d for days, {span}w, {span}m or {span}y."
        )
