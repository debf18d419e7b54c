"""How a combination shares itself out, given its members' (periods, M) out-of-sample returns, oldest first."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.registry import combination

# About three years of days or weeks tell members apart. Months are too few for that in less than ten.
MEMORY: dict[Frequency, Span] = {"daily": Span(3, "y"), "weekly": Span(3, "y"), "monthly": Span(10, "y")}
_LEAST_SPAN = Span(3, "m")  # a record shorter than this, or than _LEAST_PERIODS, says nothing yet
_LEAST_PERIODS = 12
_SHARE_OF_SPAN = 0.9  # that will do, since holidays take days from a quarter
_NEAR_SPAN = Span(10, "d")  # on each side of a period, to measure its turbulence
_LEAST_NEAR = 3  # periods, where ten days hold fewer
_STEPS_A_MEMBER = 100  # of the solver: far above its own limit of 3, at which it would raise an error


@combination("best", citation="This project: docs/choosing.md")
def best(record: Floats, per_year: float) -> Floats:
    """The member with the lowest past risk. Members go in brackets: best(A,B,...).

    Before there is a record, that is the first one.
    """
    shares = np.zeros(record.shape[1])
    chosen = record.var(axis=0).argmin() if _is_long_enough(record, per_year) else 0
    shares[chosen] = 1
    return shares


@combination("mix", citation="This project: docs/choosing.md")
def mix(record: Floats, per_year: float) -> Floats:
    """The members in the shares that had the lowest past risk. They go in brackets: mix(A,B,...).

    Before there is a record, the shares are equal.
    """
    members = record.shape[1]
    if not _is_long_enough(record, per_year):
        return np.full(members, 1 / members)
    return _least_variance_shares(_calmed(record, per_year))


def least_record(per_year: float) -> float:
    """The number of periods that a record needs before it counts."""
    return max(_LEAST_PERIODS, _SHARE_OF_SPAN * _LEAST_SPAN.periods(per_year))


def _is_long_enough(record: Floats, per_year: float) -> bool:
    return len(record) >= least_record(per_year)


def _calmed(record: Floats, per_year: float) -> Floats:
    """Each period over the members' mean absolute return around it, so that one crash does not decide the shares."""
    near = max(round(_NEAR_SPAN.periods(per_year)), _LEAST_NEAR)
    running = np.append(0, np.abs(record).mean(axis=1).cumsum())
    periods = np.arange(len(record))
    starts = np.maximum(periods - near, 0)
    stops = np.minimum(periods + near + 1, len(record))
    turbulence = (running[stops] - running[starts]) / (stops - starts)
    return record / np.where(turbulence > 0, turbulence, 1)[:, None]


def _least_variance_shares(returns: Floats) -> Floats:
    """The s >= 0 with sum 1 that minimises |Xs|², for centred returns X.

    Non-negative least squares minimises |Xy|² + (1 - sum(y))². For y = t s that is t²|Xs|² + (1 - t)², so whatever
    t is, the best s is the one wanted.
    """
    from scipy.optimize import nnls

    centred = (returns - returns.mean(axis=0)) / np.sqrt(len(returns))
    rows = np.vstack([centred, np.ones(returns.shape[1])])
    target = np.append(np.zeros(len(returns)), 1)
    amounts, _ = nnls(rows, target, maxiter=_STEPS_A_MEMBER * returns.shape[1])
    return amounts / amounts.sum()
