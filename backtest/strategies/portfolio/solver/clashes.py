"""Why no weights meet the limits."""

import numpy as np

from backtest.core.errors import SettingsError, first_few
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.limits import Restriction
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region


def clash(restrictions: list[Restriction], gross: float | None, facts: Facts) -> SettingsError:
    """Name limits that cannot hold together, and could if any one of them were dropped."""

    def is_feasible(kept: list[Restriction], gross: float | None) -> bool:
        try:
            Region.of(kept, gross, facts).corner(np.ones(len(facts.screen.shown)))
        except InfeasibleError:
            return False
        return True

    if gross == 1 or not is_feasible(restrictions, None):
        gross = None
    for candidate in reversed(restrictions):
        others = [one for one in restrictions if one is not candidate]
        if not is_feasible(others, gross):
            restrictions = others
    names = [str(one) for one in restrictions] + ([f"--gross {gross:g}"] if gross else [])
    return SettingsError(
        f"On {facts.date}, these limits are infeasible for {len(facts.assets):,} assets whose weights sum to 1: "
        f"{first_few(names, len(names), most=20)}. Loosen {'it' if len(names) == 1 else 'one of them'}."
        + _screen_notes(facts)
    )


def _screen_notes(facts: Facts) -> str:
    """The screens restrict weights too, and may be why limits that look loose enough are not."""
    screened = {
        "Screened out, and held only as far as their own minimum demands": ~facts.visible,
        "Near-copies, which share one weight equally": facts.visible & (facts.screen.copies[facts.screen.group] > 1),
    }
    return "".join(
        f" {what}: {first_few(facts.assets[which], int(which.sum()))}."
        for what, which in screened.items()
        if which.any()
    )
