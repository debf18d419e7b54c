"""The portfolio rule that settings ask for, and the facts about a universe that it reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.core.errors import DataError, SettingsError, first_few, unknown
from backtest.core.units import BASIS_POINT
from backtest.data.panel import Panel
from backtest.engine.settings import Settings
from backtest.strategies.portfolio.limits import Limit, limits_from_table
from backtest.strategies.portfolio.rules import Rule

# Variance given up per unit of cost saved: 2 / (risk aversion x months that a trade pays off for).
PENALTY_PER_COST = 0.01
COMPUTED = ("momentum", "beta")  # from returns, unless the store has an attribute of that name


def plain_rule(settings: Settings) -> Rule:
    """The rule as far as it can be checked without data: without the table of limits."""
    from_cost = PENALTY_PER_COST * settings.reference_cost * BASIS_POINT if settings.cost_aware else 0.0
    rule = Rule(
        long_only=settings.long_only,
        max_weight=settings.max_weight,
        gross=settings.gross,
        trade_penalty=from_cost if settings.trade_penalty is None else settings.trade_penalty,
        objective=settings.objective,
        signal=settings.signal,
    )
    if settings.top:
        rule.check_feasible(min(settings.top))
    return rule


def make_rule(settings: Settings, panel: Panel) -> Rule:
    """The whole rule, with every name spelled as in the store."""
    rule = plain_rule(settings)
    limits = _matched(_read_limits(settings.limits), panel)
    rule = replace(rule, limits=limits, signal=rule.signal and attribute_named(rule.signal, panel))
    if "mcap" in rule.needs and "mcap" not in panel.columns:
        raise SettingsError("This objective or these limits need market caps, and this store has none. Import caps.")
    rule.check_groups({name: rows["value"] for name, rows in panel.attributes.tables.items() if name in rule.needs})
    return rule


def cost_attribute(settings: Settings, panel: Panel) -> str | None:
    if settings.cost_attribute is None:
        return None
    name = attribute_named(settings.cost_attribute, panel, computed=())
    if name not in panel.attributes.names or panel.attributes.is_text(name):
        raise SettingsError(f"--cost-attribute needs an attribute of numbers in basis points, and {name} is not one.")
    return name


def attribute_named(name: str, panel: Panel, computed: tuple[str, ...] = COMPUTED) -> str:
    known = {one.lower(): one for one in (*computed, "mcap", *panel.attributes.names)}
    if name.lower() not in known:
        error = unknown("attribute", name, known.values())
        raise error if panel.attributes.names else SettingsError(f"{error} Import others with --attributes.")
    return name if name in panel.attributes.names else known[name.lower()]


def _read_limits(source: Any) -> tuple[Limit, ...]:
    if source is None:
        return ()
    if isinstance(source, Path):
        from backtest.data.readers.lists import read_limits

        return limits_from_table(read_limits(source))
    if not isinstance(source, pd.DataFrame):
        raise SettingsError("limits must be a file or a DataFrame, with the columns on, name, min and max.")
    return limits_from_table(source)


def _matched(limits: tuple[Limit, ...], panel: Panel) -> tuple[Limit, ...]:
    if not limits:
        return limits
    from backtest.data.identifiers import match_identifiers

    named = [limit.name for limit in limits if limit.on == "asset" and limit.name != "*"]
    matched = match_identifiers(named, list(panel.assets)) | {"*": "*"}
    if strangers := [name for name in named if name not in matched]:
        raise DataError(
            f"--limits names assets that the store does not have: {first_few(strangers, len(strangers))}. "
            "Use the store's identifiers."
        )
    return tuple(
        replace(one, name=matched[one.name]) if one.on == "asset" else replace(one, on=attribute_named(one.on, panel))
        for one in limits
    )
