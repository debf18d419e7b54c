"""The options of compare and report."""

from collections.abc import Mapping
from dataclasses import dataclass

from backtest.core.errors import unknown
from backtest.core.options import Options, option
from backtest.core.time.spans import Frequency
from backtest.reports import FORMATS


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    periods: tuple[str, ...] = option(
        (),
        "1996-02:2019-12, 2020-02-19:2020-03-23, or all, paper, nber, crises, dotcom, gfc, covid, years, decades. "
        "Repeatable.",
        metavar="PERIOD",
        flag="--period",
        repeatable=True,
    )
    exclude: tuple[str, ...] = option(
        (),
        "Leave these returns out of every period, such as 2020-02:2020-04. Repeatable.",
        metavar="PERIOD",
        repeatable=True,
    )
    baseline: str | None = option(
        None, "Test the others against this strategy, or against a factor such as Mkt-RF.", metavar="NAME"
    )
    strategies: tuple[str, ...] = option(
        (), "Only these strategies and the baseline, in this order.", metavar="NAMES", repeatable=True
    )
    rename: tuple[str, ...] = option((), "Another name for a strategy. Repeatable.", metavar="OLD=NEW", repeatable=True)
    frequency: Frequency | None = option(None, "monthly: measure a daily or weekly run on its months.")
    factors: tuple[str, ...] = option(
        (), "The factors for alpha. By default the run's --factors, or all that it has.", metavar="NAMES"
    )
    costs: tuple[float, ...] = option((), "Other cost levels, such as 10,25,100.", metavar="BPS", low=0)
    draws: int = option(4999, "Bootstrap draws.", low=99, high=100_000)
    block: int | None = option(
        None,
        "The bootstrap's block length. By default 6, or for daily and weekly returns the root of the number of months.",
        metavar="MONTHS",
        low=1,
        high=120,
    )
    digits: int | None = option(
        None, "Decimals in tables. By default they suit the values.", metavar="N", low=1, high=12
    )
    seed: int = option(0, "The same seed gives the same p-values.", low=0)

    def __post_init__(self) -> None:
        if isinstance(self.rename, Mapping):
            object.__setattr__(self, "rename", [f"{old}={new}" for old, new in self.rename.items()])
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class ReportOptions(CompareOptions):
    formats: tuple[str, ...] = option(FORMATS, "Of the figures. Give '' for none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        formats = tuple(dict.fromkeys(name.lower() for name in self.formats if name))
        for name in formats:
            if name not in FORMATS:
                raise unknown("figure format", name, FORMATS)
        object.__setattr__(self, "formats", formats)
