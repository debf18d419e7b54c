"""One spelling for each factor."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from backtest.core.arrays import Floats

MARKET = "Mkt-RF"
RISK_FREE = "RF"

_COMPANIONS = re.compile(r"(?i)market|(mkt|market).?ret(urn)?|[sl]t.?rev|qmj|bab|liq|wml")  # factors only beside others
_LOWEST_RATE = -0.002  # a period. Bills have yielded a little under zero.
_FEWEST_ALONE = 18  # values, for which a stock would hardly ever fail to fall
_EXCESS_MARKET = re.compile(r"(?i)mkt\W?_?rf")
_SPELLINGS = {
    MARKET: "mktrf mkt rmkt rmrf mktexcess",
    "SMB": "smb",
    "HML": "hml",
    "RMW": "rmw",
    "CMA": "cma",
    "Mom": "mom umd",
    RISK_FREE: "rf riskfree riskfreerate rfrate rfree tbill tbillrate",
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def canonical_name(name: str) -> str:
    """French's spelling of a factor that he has. Any other name stays."""
    name = unicodedata.normalize("NFKC", name)
    return _NAMES.get(re.sub(r"[\W_]", "", name.lower()), name.strip())


def canonical_names(names: Sequence[str]) -> list[str]:
    """For one table. Beside Mkt-RF itself, Mkt is the market's total return."""
    has_excess = any(_EXCESS_MARKET.fullmatch(name) for name in names)
    return [name if has_excess and name.lower() == "mkt" else canonical_name(name) for name in names]


def factors_among(names: Sequence[str], values_of: Callable[[int], Floats]) -> list[int]:
    """The positions of factors among the names of assets. RF, CMA and others are also tickers."""
    known = {at: name for at, name in enumerate(map(canonical_name, names)) if name in _SPELLINGS}
    has_market = any(_EXCESS_MARKET.fullmatch(names[at]) for at in known)
    if not has_market and len(set(known.values()) & {MARKET, "SMB", "HML", "RMW"}) < 2:
        return [at for at in known if names[at].lower() == "rf" and _is_a_rate(values_of(at), _FEWEST_ALONE)]
    has_five = "RMW" in known.values()
    companions = [at for at, name in enumerate(names) if _COMPANIONS.fullmatch(name)]
    return companions + [
        at
        for at, name in known.items()
        if (name != "CMA" or has_five) and (name != RISK_FREE or _is_a_rate(values_of(at), 1))
    ]


def _is_a_rate(values: Floats, fewest: int) -> bool:
    """Unlike a return it hardly ever falls below zero, and unlike a price it is small."""
    known = values[~np.isnan(values)]
    return bool(len(known) >= fewest and known.min() > _LOWEST_RATE and np.median(known) < 1)
