"""Why no weights meet the limits."""

from backtest.core.errors import SettingsError, first_few
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limits import Limit, MaxNames, MaxTrackingError, MaxTurnover, MinPosition
from backtest.strategies.portfolio.optimiser import can_meet

_MOST_NAMED = 20


def clash(limits: list[Limit], facts: Facts, target: VolatilityTarget | None) -> SettingsError:
    """Name limits that cannot hold together, and could if any one of them were dropped."""
    limits = [limit for limit in limits if not isinstance(limit, MaxTurnover)]  # it gives way
    for candidate in reversed(limits):
        others = [one for one in limits if one is not candidate]
        if not can_meet(others, facts, target):
            limits = others
    kinds = {type(limit) for limit in limits}
    is_searched = MaxTrackingError in kinds and bool(kinds & {MaxNames, MinPosition})  # which proves nothing
    verdict = "the search found no way to meet these limits" if is_searched else "these limits are infeasible"
    total = f"at most {target.max_leverage:g}" if target else "1"
    return SettingsError(
        f"On {facts.date}, {verdict} for {len(facts.assets):,} assets whose weights sum to {total}: "
        f"{first_few(limits, len(limits), _MOST_NAMED)}. Loosen {'it' if len(limits) == 1 else 'one of them'}."
        + (_floor_note(facts) if MaxTrackingError in kinds else "")
        + _screen_notes(facts)
    )


def _floor_note(facts: Facts) -> str:
    floor = facts.replica.floor
    if not floor:
        return ""
    return f" The benchmark's members that cannot be held leave a tracking error of at least {floor**0.5:.2%}."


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
