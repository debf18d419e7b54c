"""The recommended mix for each kind of data."""

from backtest.core.arrays import Floats
from backtest.strategies.estimators.combined.shares import mix
from backtest.strategies.registry import DataAtHand, combination


def members_for(data: DataAtHand) -> str:
    if not data.has_daily:
        return "learned,ensemble,sf-nl-lw,nl-lw,ewvol-nl"
    return "learned,afm1-dcc-nl,ewvol-nl,sf-nl-lw:frequency=daily:window=252d,nl-lw:frequency=daily:window=126d"


@combination("auto", citation="This project: docs/choosing.md", members_for=members_for)
def auto(record: Floats, per_year: float) -> Floats:
    """The recommended mix for the data at hand, at any frequency."""
    return mix(record, per_year)
