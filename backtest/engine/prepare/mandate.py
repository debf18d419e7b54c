"""The portfolio rule that settings ask for, and the facts about a universe that it reads."""

import math
from collections.abc import Sequence
from dataclasses import replace

from backtest.core.errors import DataError, SettingsError, first_few, unknown
from backtest.core.units import BASIS_POINT
from backtest.data.panel import Panel
from backtest.engine.forecasts.decisions import Decision, is_benchmark
from backtest.engine.forecasts.signals import outside_risk, share_outside
from backtest.engine.job import Job
from backtest.engine.market.given import GivenWeights
from backtest.engine.settings import Settings
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limit_table import ASSET, EACH, TableLimit, limits_from_table
from backtest.strategies.portfolio.limits import OPTION_LIMITS, MaxTrackingError
from backtest.strategies.portfolio.rules import Rule

# Variance given up per unit of cost saved: 2 / (risk aversion x months that a trade pays off for).
PENALTY_PER_COST = 0.01
MOST_OUTSIDE = 0.2  # of a benchmark. With more outside the universe, tracking error was up to 19% off that of `risk`.
_WIDEN = (
    "Widen the universe: raise or drop --top, drop --assets, or shorten --min-history. To hold few of its assets, use "
    "--max-names. To bar one, give it a max of 0 in --limits."
)
_UNSEEN_SHARE = 0.0005  # it would be printed as 0.0%
COMPUTED = ("momentum", "beta")  # from returns, unless the store has an attribute of that name


def plain_rule(settings: Settings) -> Rule:
    """The rule as far as it can be checked without data: without the table of limits."""
    from_cost = PENALTY_PER_COST * settings.reference_cost * BASIS_POINT if settings.cost_aware else 0.0
    rule = Rule.of(
        objective=settings.objective,
        signal=settings.signal,
        trade_penalty=from_cost if settings.trade_penalty is None else settings.trade_penalty,
        target=_target(settings),
        **{kind.option: getattr(settings, kind.option) for kind in OPTION_LIMITS},
    )
    if settings.top:
        rule.check_feasible(min(settings.top))
    return rule


def _target(settings: Settings) -> VolatilityTarget | None:
    if settings.target_vol is not None:
        return VolatilityTarget(settings.target_vol, 1.0 if settings.max_leverage is None else settings.max_leverage)
    if settings.max_leverage is not None:
        raise SettingsError(
            f"--max-leverage {settings.max_leverage:g} has no effect without --target-vol. "
            "Add that or, to cap the sum of |w|, use --gross."
        )
    return None


def make_rule(settings: Settings, panel: Panel) -> Rule:
    """The whole rule, with every name spelled as in the store."""
    rule = plain_rule(settings)
    rule = replace(
        rule,
        limits=_spelled_as_stored(_read_limits(settings, panel), panel),
        signal=rule.signal and attribute_named(rule.signal, panel),
    )
    if settings.benchmark is not None:
        rule = replace(rule, benchmark=GivenWeights.read(settings.benchmark, panel.assets, settings, is_benchmark=True))
    if "mcap" in rule.needs and "mcap" not in panel.columns:
        remedy = ", or give --benchmark FILE" if rule.reads_benchmark and rule.benchmark is None else ""
        raise SettingsError(
            f"This objective or these limits need market caps, and this store has none. Import caps{remedy}."
        )
    rule.check_groups({name: rows["value"] for name, rows in panel.attributes.tables.items() if name in rule.needs})
    return rule


def notes_on_rule(job: Job) -> list[str]:
    """What the rule leaves alone. Tracking a benchmark that is far outside the universe is refused."""
    rule = job.rule
    notes = check_outside(job) if rule.benchmark is not None and rule.reads_tracking_error else []
    benchmarks = [one.label for one in job.strategies if is_benchmark(one)]
    if benchmarks and rule.without_covariance().every_limit:
        notes.append(f"The limits leave {', '.join(benchmarks)} unchanged: a benchmark is never constrained.")
    needing = _flags_that_need_a_covariance(rule)
    direct = ", ".join(one.label for one in job.strategies if one.estimator.gives == "weights")
    if direct:
        notes += [f"{flag} needs a covariance, so it leaves {direct} unchanged." for flag in needing]
    return notes


def _flags_that_need_a_covariance(rule: Rule) -> list[str]:
    flags = [limit.flag for limit in rule.option_limits if limit.needs_covariance]
    if rule.trade_penalty:
        flags.append("--cost-aware")
    if rule.objective != "variance":
        flags.append("--objective")
    if rule.target:
        flags.append("--target-vol")
    return flags


def check_outside(job: Job) -> list[str]:
    """Refuse a given benchmark with too much outside the universe. Else, a note on the most that ever is."""
    smallest = job.settings.sizes[0]
    share, date = max((share_outside(job, one, smallest), one.date) for one in job.universe.formations)
    fact = f"{share:.1%} of --benchmark is outside the universe on {date}"
    if share > MOST_OUTSIDE:
        raise SettingsError(f"{fact}. Above {MOST_OUTSIDE:.0%}, tracking error cannot be forecast well. {_WIDEN}")
    _check_tracking_cap(job)
    if share < _UNSEEN_SHARE:
        return []
    if len(job.universe.formations) > 1:
        fact += ", and never more"
    return [f"{fact}. Tracking error includes that part, from its own returns in the window."]


def _check_tracking_cap(job: Job) -> None:
    """Refuse a cap so tight that the benchmark's members outside the universe would decide whether it is met."""
    cap = job.rule.value_of(MaxTrackingError)
    smallest = job.settings.sizes[0]
    incomplete = [one for one in job.universe.formations if share_outside(job, one, smallest)]
    if cap is None or not incomplete:
        return
    least, date = max((outside_risk(job, one, smallest).least_reliable, one.date) for one in incomplete)
    if cap < least:
        raise SettingsError(
            f"On {date}, the members of --benchmark outside the universe are too risky to forecast a tracking error "
            f"as low as {cap:.2%}. {_WIDEN} Or use --max-tracking-error {math.ceil(1000 * least) / 10:g}% or more."
        )


def excess_note(label: str, decisions: Sequence[Decision]) -> list[str]:
    """Notes on one portfolio's trades that were over --max-turnover or --target-vol, if any were."""
    return _over_turnover(label, decisions) + _over_target(label, decisions)


def _over_target(label: str, decisions: Sequence[Decision]) -> list[str]:
    excesses = [one.excess_sd for one in decisions if one.excess_sd]
    if not excesses:
        return []
    return [
        f"{label}: at {len(excesses):,} of {len(decisions):,} trades, the limits kept the predicted SD above "
        f"--target-vol, by {100 * max(excesses):.2f} points a year at most."
    ]


def _over_turnover(label: str, decisions: Sequence[Decision]) -> list[str]:
    excesses = [one.excess_turnover for one in decisions if one.excess_turnover]
    if not excesses:
        return []
    return [
        f"{label}: at {len(excesses):,} of {len(decisions) - 1:,} trades, forced sales and the other limits needed "
        f"more than --max-turnover. The excess was {sum(excesses) / len(excesses):.2%} of the portfolio on average, "
        f"and {max(excesses):.2%} at most."
    ]


def cost_attribute(settings: Settings, panel: Panel) -> str | None:
    """The store's spelling of --cost-attribute."""
    if settings.cost_attribute is None:
        return None
    name = attribute_named(settings.cost_attribute, panel, computed=())
    if name not in panel.attributes.names or panel.attributes.is_text(name):
        raise SettingsError(f"--cost-attribute needs an attribute of numbers in basis points, and {name} is not one.")
    return name


def attribute_named(name: str, panel: Panel, computed: tuple[str, ...] = COMPUTED) -> str:
    """The store's spelling of an attribute, whatever its case, or that of one of the `computed` values."""
    known = {one.lower(): one for one in (*computed, "mcap", *panel.attributes.names)}
    if name.lower() not in known:
        error = unknown("attribute", name, known.values())
        raise error if panel.attributes.names else SettingsError(f"{error} Import others with --attributes.")
    return name if name in panel.attributes.names else known[name.lower()]


def _read_limits(settings: Settings, panel: Panel) -> tuple[TableLimit, ...]:
    if settings.limits is None:
        return ()
    from backtest.data.readers.user_tables.limits import read_limits

    return limits_from_table(read_limits(settings.limits, decimal=settings.decimal), panel.attributes.names)


def _spelled_as_stored(limits: tuple[TableLimit, ...], panel: Panel) -> tuple[TableLimit, ...]:
    if not limits:
        return limits
    from backtest.data.identifiers import match_identifiers

    named = [limit.name for limit in limits if limit.on == ASSET and limit.name != EACH]
    matched = match_identifiers(named, list(panel.assets)) | {EACH: EACH}
    strangers = [name for name in named if name not in matched]
    if strangers:
        raise DataError(
            f"--limits names assets that the store does not have: {first_few(strangers, len(strangers))}. "
            "Use the store's identifiers."
        )
    return tuple(
        replace(one, name=matched[one.name]) if one.on == ASSET else replace(one, on=attribute_named(one.on, panel))
        for one in limits
    )
