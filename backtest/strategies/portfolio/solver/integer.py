"""Names that can meet every linear limit, from HiGHS's mixed-integer solver. It proves it if there are none."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.portfolio.solver.linear import Steps, Totals
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region

_LARGEST_POSITION = 10.0  # where no limit bounds it: the program needs some bound
_EXCESS_COST = 1e6  # so that the cap on turnover comes before the total,
_MISS_COST = 1e3  # and the total before the choice of names
_HIGHS_OPTIONS = {"mip_rel_gap": 1e-4, "node_limit": 2000}  # a limit in seconds would make results depend on speed


def allowed_sides(region: Region, liked: Floats, totals: Totals, may_exceed: bool) -> Ints:
    """(G,) sides, each 1, -1 or 0, that favour the large ones of the (G,) `liked` weights. Raises InfeasibleError.

    The total is as near to the region's as `totals` allow. With `may_exceed`, turnover is as little over its cap as
    can be.
    """
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    # The variables are the steps, whether each group is long, whether it is short, the excess, and the total's miss.
    steps = Steps(region.with_turnover_cap(np.inf) if region.turnover else region)
    groups = len(liked)
    count = len(steps.groups)
    sides, ceilings = steps.limits(totals)
    one = np.ones((1, 1))
    rows: list[tuple[list[object], object]] = [([sides, None, None, None, None], ceilings)]
    for sign in (1, -1):
        rows.append(([sign * steps.signs[None], None, None, None, -one], [sign * (region.total - steps.origin.sum())]))
    if region.turnover:
        left = region.turnover.most - region.turnover.of(steps.origin)
        rows.append(([steps.trading[None], None, None, -one, None], [left]))
    copies = region.screen.copies[None].astype(float)
    most_names = copies.sum() if region.most_names is None else region.most_names
    rows.append(([None, copies, copies, 0 * one, None], [most_names]))
    rows.append(([None, sparse.eye(groups), sparse.eye(groups), None, None], np.ones(groups)))
    for sign, room in ((1, region.upper), (-1, -region.lower)):
        outward = sparse.csr_array((1.0 * (steps.signs == sign), (steps.groups, np.arange(count))), (groups, count))
        start = np.maximum(sign * steps.origin, 0)
        largest = sparse.diags(np.clip(room, 0, _LARGEST_POSITION))
        smallest = sparse.diags(region.least_position * copies[0])
        for by_step, by_flag, ceiling in ((outward, -largest, -start), (-outward, smallest, start)):
            flags = [by_flag, None] if sign > 0 else [None, by_flag]
            rows.append(([by_step, *flags, None, None], ceiling))

    matrix = sparse.bmat([[None if one is None else sparse.csr_array(one) for one in blocks] for blocks, _ in rows])
    answer = milp(
        np.concatenate([np.zeros(count), -np.maximum(liked, 0), np.minimum(liked, 0), [_EXCESS_COST, _MISS_COST]]),
        constraints=LinearConstraint(matrix, ub=np.concatenate([np.asarray(ceiling) for _, ceiling in rows])),
        integrality=np.concatenate([np.zeros(count), np.ones(2 * groups), [0, 0]]),
        bounds=Bounds(0, np.concatenate([steps.lengths, np.ones(2 * groups), [np.inf if may_exceed else 0, np.inf]])),
        options=dict(_HIGHS_OPTIONS),
    )
    if answer.x is None:
        raise InfeasibleError
    is_long, is_short = np.round(answer.x[count : count + 2 * groups]).astype(int).reshape(2, groups)
    return is_long - is_short
