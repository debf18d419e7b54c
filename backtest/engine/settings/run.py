"""All the options of a run, together."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from backtest.engine.settings.declaration import Effect, Term, effects_of, setting
from backtest.engine.settings.portfolio import PortfolioSettings
from backtest.engine.settings.sample import SampleSettings

_AFTER_THE_TRADE: frozenset[Effect] = frozenset({"accounting", "scores", "extent"})


@dataclass(frozen=True, kw_only=True)
class Settings(PortfolioSettings, SampleSettings):
    """Every choice that shapes a backtest's numbers."""

    accounting: Literal["standard", "paper"] = setting(
        "standard",
        "paper: drift by excess returns, and leave exits out of turnover.",
        affects="accounting",
        term=Term("accounting", "the {}'s accounting"),
    )
    score: bool = setting(
        False, "Score the forecasts: QLIKE, Frobenius loss and bias statistics.", affects="scores", term=None
    )
    weights: Mapping[str, Path | Any] | None = setting(
        None,
        "Also hold a history of weights from elsewhere: date,asset,weight. Repeatable.",
        affects="scores",
        term=None,  # each is one more row of the tables
        metavar="NAME=FILE",
        repeatable=True,
    )
    device: str = setting(
        "cpu",
        "Where networks are trained and run.",
        affects="inputs",
        term=None,  # a run on a GPU differs only by rounding
        metavar="cpu|cuda",
    )
    decimal: Literal["point", "comma"] | None = setting(
        None, "The decimal mark in your tables, where they leave it unclear.", affects="reading", term=None
    )
    date_order: Literal["dmy", "mdy"] | None = setting(
        None, "The order of dates such as 03/04/2020 in your tables.", affects="reading", term=None
    )

    @property
    def given_weights(self) -> dict[str, Any]:
        """By name, the path or the DataFrame of each history of weights."""
        return dict(self.weights or {})

    @classmethod
    def names_affecting(cls, *effects: Effect) -> list[str]:
        """The options that have any of these effects."""
        return [one.name for one in fields(cls) if effects_of(one) & set(effects)]

    @classmethod
    def names_affecting_only(cls, *effects: Effect) -> list[str]:
        """The options that have no other effects."""
        return [one.name for one in fields(cls) if effects_of(one) <= set(effects)]

    def affecting(self, *effects: Effect) -> dict[str, Any]:
        """The values, as in run.json, of the options that have any of these effects. A file is only named."""
        saved = self.as_json()
        return {name: saved[name] for name in self.names_affecting(*effects)}


# The options that mean nothing for a single portfolio.
ONLY_FOR_RUNS = (*Settings.names_affecting_only(*_AFTER_THE_TRADE), "scheduler")
# And those that mean nothing for the risk of weights that are given.
NOT_FOR_RISK = (*ONLY_FOR_RUNS, *Settings.names_affecting("portfolio"), "start")
