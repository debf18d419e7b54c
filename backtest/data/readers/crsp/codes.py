"""What CRSP's codes mean. They are spelt as text in lower case, as cells are looked up."""

from collections.abc import Iterable

from backtest.data.importing import crsp_rules as rules


def _meaning(meaning: int, codes: Iterable[object]) -> dict[str, int]:
    return dict.fromkeys(map(str, codes), meaning)


MISSING_RETURNS = (-44, -55, -66, -77, -88, -99)
UNKNOWN_PAYOFFS = _meaning(True, ["s", "t", "p", ".s", ".t", ".p", -55, -66, -99])

EXCHANGES = _meaning(rules.NYSE_OR_AMEX, [1, 2, 31, 32, "n", "a"]) | _meaning(rules.NASDAQ, [3, 33, "q"])

# For each column, the codes of a US common stock on NYSE, AMEX or Nasdaq.
COMMON_STOCK = {
    "shrcd": _meaning(True, [10, 11]),
    "exchcd": _meaning(True, [1, 2, 3]),
    "sharetype": _meaning(True, ["ns"]),
    "securitytype": _meaning(True, ["eqty"]),
    "securitysubtype": _meaning(True, ["com"]),
    "usincflg": _meaning(True, ["y"]),
    "issuertype": _meaning(True, ["acor", "corp"]),
    "primaryexch": _meaning(True, ["n", "a", "q"]),
    "conditionaltype": _meaning(True, ["rw", "nw"]),
    "tradingstatusflg": _meaning(True, ["a"]),
}

UNSTATED = -1
REASON_OF_CODE = (
    _meaning(rules.ACTIVE, range(100, 200))
    | _meaning(rules.OTHER_REASON, range(200, 1000))
    | _meaning(rules.PERFORMANCE, [500, *range(520, 585)])
)
REASON_OF_ACTION = {"gdr": rules.PERFORMANCE, "n/a": rules.ACTIVE, "na": rules.ACTIVE, "": UNSTATED}

# What a CIZ delisting flag says of its row's return.
LISTED = 0
PAYOFF_INCLUDED = 1
PAYOFF_EXCLUDED = 2
STATUS_OF_FLAG = _meaning(LISTED, ["n", ""]) | _meaning(PAYOFF_EXCLUDED, ["m", "g"])
