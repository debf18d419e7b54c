"""From a panel, strategies and settings to a Job. Every refusal comes here, before any estimate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from backtest.core.arrays import Ints
from backtest.core.errors import SettingsError
from backtest.core.factor_names import RISK_FREE
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import day_name, last_day, parse_month
from backtest.data.panel import Panel
from backtest.engine.forecasts.windows import window_periods
from backtest.engine.job import Job
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market import factors
from backtest.engine.market.eligibility import Eligibility
from backtest.engine.market.loading import Loader
from backtest.engine.market.schedule import find_bounds, make_schedule, stops_at
from backtest.engine.market.timing import frequencies_of, own_window, set_timing
from backtest.engine.market.trading.own_calendar import own_calendar
from backtest.engine.market.universe import Selection, chosen_assets, defer_start, select_universe, universe_of
from backtest.engine.prepare import sources
from backtest.engine.prepare.coverage import check_factors, check_finer_data, notes_on_closed_months
from backtest.engine.prepare.given import (
    first_month_held,
    given_portfolio,
    read_given,
    start_with_given,
    with_given_assets,
)
from backtest.engine.prepare.inputs import first_month_read, load_market
from backtest.engine.prepare.mandate import cost_attribute, make_rule, notes_on_rule
from backtest.engine.settings import Settings
from backtest.strategies import plugins
from backtest.strategies.naming import StrategyChoice, choose_strategies
from backtest.strategies.registry import PAPER_STRATEGIES
from backtest.strategies.strategy import Strategy


@dataclass(frozen=True)
class Prepared:
    """A job, and what only the calling process needs of the data behind it."""

    job: Job
    loader: Loader
    eligibility: Eligibility
    notes: list[str]


def name_strategies(
    choice: StrategyChoice | None, plugin_files: Iterable[str | Path], settings: Settings
) -> list[Strategy]:
    """The strategies, checked as far as they can be without data."""
    extra = plugins.load_files(plugin_files)
    strategies = choose_strategies([*PAPER_STRATEGIES, *extra] if choice is None else choice, extra)
    for strategy in sources.with_members(strategies):
        own_window(strategy, strategy.frequency or settings.run_frequency)
    return strategies


def prepare(
    panel: Panel,
    choice: StrategyChoice | None,
    plugin_files: Iterable[str | Path],
    settings: Settings,
    only_day: int | None = None,
    held: Ints | None = None,
) -> Prepared:
    """With `only_day`, the job of the one portfolio formed by that day, in place of a backtest.

    That portfolio has exactly the sorted asset codes in `held`, where those are given.
    """
    notes: list[str] = []
    settings = settings.with_default_frequency(frequencies_of(panel)[0])
    if settings.top and "mcap" not in panel.columns:
        raise SettingsError("--top needs market caps, and this store has none. Drop --top, or import caps.")
    rule = make_rule(settings, panel)
    settings = replace(settings, cost_attribute=cost_attribute(settings, panel))
    strategies = _served(name_strategies(choice, plugin_files, settings), panel, settings, choice is None, notes)
    strategies = sources.with_auto_members(strategies, panel, settings)
    readers = _served(sources.with_members(strategies), panel, settings, False, notes)
    histories = read_given(settings, panel.assets, strategies, rule) if only_day is None else {}
    chosen = chosen_assets(settings.assets, panel.assets, notes)
    first_trade = only_day if settings.start is None else int(last_day(parse_month(settings.start) - 1))
    timing_of_readers = set_timing(panel, settings, readers, lambda: own_calendar(panel, settings, chosen, first_trade))
    timing = sources.without_members(timing_of_readers, strategies)
    bounds = find_bounds(timing, settings, None if only_day is None else month_of_day(only_day))
    notes += check_finer_data(panel, timing, readers, bounds)

    reads_from = first_month_read(panel, timing_of_readers, readers, sources.record_bounds(strategies, timing, bounds))
    reads_from = min(reads_from, first_month_held(histories, bounds))
    wanted = None if chosen is None or held is not None else with_given_assets(chosen, histories)
    if wanted is not None and rule.benchmark is not None:  # active risk reads its members outside the universe too
        wanted[rule.benchmark.assets] = True
    loader = Loader(panel, timing, reads_from, bounds.last, wanted)
    if timing.ledger == "monthly":
        notes += notes_on_closed_months(loader.closed_months)
    eligibility = Eligibility(loader, timing, settings, chosen)
    if settings.start is None and only_day is None:
        bounds = defer_start(eligibility, timing, settings, bounds, notes)
    if only_day is None:
        bounds = start_with_given(histories, timing, settings, bounds, notes)
        stops = make_schedule(timing.of_ledger, settings.rebalance, bounds, loader.closed_months)
    else:
        stops = stops_at(timing.of_ledger, [timing.of_ledger.ended_by(only_day)])
    if held is None:
        universe = select_universe(eligibility, timing, settings, stops, bounds, panel.assets, notes)
    else:
        universe = universe_of(held, eligibility, timing, stops[0], bounds)
    rule.check_feasible(min(len(one.held(settings.sizes[0])) for one in universe.formations))
    record = sources.select_record(Selection(eligibility, timing, settings, panel.assets), strategies, timing, universe)
    if only_day is None:
        loader.narrow(with_given_assets(sources.with_record(universe, record).ever_held(len(panel.assets)), histories))

    market = load_market(panel, loader, timing_of_readers, settings, readers)
    job = Job(settings=settings, strategies=strategies, timing=timing, universe=universe, market=market, rule=rule)
    check_factors(job)
    if histories:
        earnings = Earnings(job, loader)
        given = {name: given_portfolio(name, one, job, earnings, eligibility, notes) for name, one in histories.items()}
        job = replace(job, given=given)
    job = sources.with_sources(job, timing_of_readers, record)
    return Prepared(job, loader, eligibility, notes + _notes(job, panel))


def _served(
    strategies: list[Strategy], panel: Panel, settings: Settings, is_default: bool, notes: list[str]
) -> list[Strategy]:
    """Of the default strategies, those that the store can serve. A named one that it cannot is refused."""
    factors.chosen_factors(panel, "monthly", settings.factors)
    unserved: dict[str, list[str]] = {}
    for strategy in strategies:
        frequency = strategy.frequency or settings.run_frequency
        needs = strategy.estimator.needs
        if frequency not in frequencies_of(panel):
            continue  # set_timing refuses it
        if "daily" in needs and not panel.has_daily:
            lacking = "daily returns (import with --daily)"
        elif "bars" in needs and not panel.has_bars:
            lacking = "daily bars (import files with open, high, low, close and volume)"
        elif "caps" in needs and "mcap" not in panel.columns:
            lacking = "market caps (import with --caps)"
        elif "factors" in needs and not factors.available_factors(panel, frequency):
            lacking = f"{'' if frequency == 'monthly' else frequency + ' '}factors (import with --factors)"
        else:
            continue
        if not is_default:
            raise SettingsError(f"{strategy.label} needs {lacking}, and this store has none.")
        unserved.setdefault(lacking, []).append(strategy.label)
    notes += [f"Left out {', '.join(labels)}: they need {lacking}." for lacking, labels in unserved.items()]
    return [one for one in strategies if not any(one.label in labels for labels in unserved.values())]


def _notes(job: Job, panel: Panel) -> list[str]:
    notes = []
    settings = job.settings
    if settings.expanding:
        formations = job.universe.formations
        lengths = [
            len(window_periods(job, one, top, job.timing.window_spec)) for one in formations for top in settings.sizes
        ]
        notes.append(f"Expanding windows hold from {min(lengths):,} to {job.timing.of_run.count(max(lengths))}.")
    last_rate = factors.last_rate_day(panel)
    if last_rate is not None and last_rate < job.universe.stops[-1].day:
        notes.append(
            f"{RISK_FREE} ends on {day_name(last_rate)}, so its last month's rate stands in after that. "
            "Results move a little once you import newer factors with --append."
        )
    return notes + notes_on_rule(job)
