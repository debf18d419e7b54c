"""The recommended mix for each kind of data. docs/choosing.md has the evidence."""

from backtest.core.arrays import Floats
from backtest.strategies.estimators.combined.shares import mix
from backtest.strategies.registry import DataAtHand, combination

# `learned` leads on stocks, the two that track volatility on funds and futures, and the short windows in a crash.
_WITH_DAYS = "learned,afm1-dcc-nl,ewvol-nl,sf-nl-lw:frequency=daily:window=126d,sf-nl-lw:frequency=daily:window=252d"
_WITH_WEEKS = "learned,ensemble,ewvol-nl,sf-nl-lw:window=104w"
_WITH_MONTHS = "learned,ensemble,ewvol-nl"  # months are too few to tell more members apart


def members_for(data: DataAtHand) -> str:
    """Those that use factors or bars read them where the store has them, and need neither."""
    if data.has_daily:
        return _WITH_DAYS if data.frequency == "daily" else f"{_WITH_DAYS},ensemble"  # it is made for slower returns
    return _WITH_WEEKS if data.frequency == "weekly" else _WITH_MONTHS


@combination("auto", citation="This project: docs/choosing.md", members_for=members_for)
def auto(record: Floats, per_year: float) -> Floats:
    """The recommended mix for the data at hand, at any frequency."""
    return mix(record, per_year)
