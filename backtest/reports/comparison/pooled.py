"""Runs of several markets, pooled into one comparison of risk. A market is one run at one size."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError
from backtest.core.time.months import month_name
from backtest.reports.comparison.alignment import Runs, opened
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.lineup import BASES, Lineup, default_baseline, load_lineup
from backtest.reports.comparison.measures.significance import Columns, set_columns, too_short_note
from backtest.reports.comparison.names import listed
from backtest.reports.comparison.periods import Period, Timeline
from backtest.reports.options import CompareOptions
from backtest.reports.statistics.blocks import LEAST_MONTHS, Draws, block_for, has_finer_returns
from backtest.reports.statistics.multiple import holm_over_distinct, studentised_set_p
from backtest.reports.statistics.pooling import pool_markets, pooled_test

log = logging.getLogger("backtest")
_SAME_SD = 1e-9  # relative: a closer ratio to 1 is rounding


@dataclass(frozen=True)
class PooledMarket:
    """One run at one size, on its own calendar. `periods` are those that it reaches, by name."""

    name: str
    lineup: Lineup
    top: int | None
    periods: dict[str, Period]

    def returns(self, labels: list[str], period: str, basis: str) -> Floats:
        """(T, strategies)."""
        inside = self.periods[period].inside
        return np.column_stack([self.lineup.by_size[self.top][label][basis][inside] for label in labels])


@dataclass(frozen=True)
class PooledLineup:
    """`entrants` are those that every market has, by label, and `baseline` is one of them."""

    markets: list[PooledMarket]
    periods: list[str]
    entrants: dict[str, Entrant]
    baseline: str
    options: CompareOptions


def load_pooled(runs: Runs, options: CompareOptions) -> PooledLineup:
    """Strategies are matched by their labels. `--rename RUN/OLD=NEW` renames within one run."""
    if options.costs or options.factors:
        raise SettingsError("--pool compares risk alone, so it takes neither --costs nor --factors. Leave them out.")
    records = opened(runs)
    markets = []
    for run, record in records.items():
        others = tuple(f"{name}/" for name in records if name != run)
        own_renames = tuple(request for request in options.rename if not request.startswith(others))
        try:
            lineup = load_lineup({run: record}, replace(options, rename=own_renames), returns_only=True)
            reached = {period.name: period for period in lineup.timeline.periods(options.periods, skip_empty=True)}
        except SettingsError as error:
            raise SettingsError(f"In the run {run}: {error}") from None
        for top in lineup.by_size:
            name = f"{run}-{top or 'all'}" if len(lineup.by_size) > 1 else run
            markets.append(PooledMarket(name, lineup, top, reached))
    if len(markets) == 1:
        raise SettingsError("--pool needs several runs, or a run of several sizes.")
    every_day = np.unique(np.concatenate([one.lineup.days for one in markets]))
    periods = Timeline(every_day, "daily").periods(options.periods)
    entrants = _shared_entrants(markets)
    baseline = markets[0].lineup.baseline or default_baseline(list(entrants.values())).label
    if baseline not in entrants:
        raise SettingsError(
            f"The baseline {baseline} has no result in some market. Choose from: {', '.join(entrants)}."
        )
    return PooledLineup(markets, [period.name for period in periods], entrants, baseline, options)


def _shared_entrants(markets: list[PooledMarket]) -> dict[str, Entrant]:
    everyone = {label: entrant for one in markets for label, entrant in one.lineup.entrants.items()}
    shared = [label for label in everyone if all(label in one.lineup.by_size[one.top] for one in markets)]
    if len(shared) < 2:
        raise SettingsError(
            "--pool needs two strategies that every run has. Give them one label with --rename RUN/OLD=NEW."
        )
    left_out = [label for label in everyone if label not in shared]
    if left_out:
        log.info(f"Left out, since some market has no result for them: {listed(left_out)}.")
    return {label: everyone[label] for label in shared}


def compare_pooled(pooled: PooledLineup) -> pd.DataFrame:
    """One row per period and strategy. docs/compare.md lists the columns."""
    parts = [_rows(pooled, name) for name in pooled.periods if markets_in(pooled, name)]
    if not parts:
        raise SettingsError("No market has two returns left to measure. Give a longer --period, or exclude less.")
    table = pd.concat(parts, ignore_index=True)
    table = table.astype({name: "boolean" for name in table if name.startswith("in_mcs")})
    labels = dict.fromkeys(label for one in pooled.markets for label in one.lineup.caveat_labels)
    return table.assign(caveat="; ".join(labels)) if labels else table


def markets_in(pooled: PooledLineup, period: str) -> list[PooledMarket]:
    """Those with enough returns in the period for an SD."""
    return [one for one in pooled.markets if period in one.periods and one.periods[period].inside.sum() > 1]


def _rows(pooled: PooledLineup, period: str) -> pd.DataFrame:
    markets = markets_in(pooled, period)
    labels = list(pooled.entrants)
    base = labels.index(pooled.baseline)
    options = pooled.options
    months = [one.periods[period].months for one in markets]
    every_month = np.unique(np.concatenate(months))
    block = options.block or block_for(len(every_month), is_finer=any(map(has_finer_returns, months)))
    note = too_short_note(len(every_month), block) or _short_market_note(markets, period)
    columns: dict[str, Any] = {
        "period": period,
        "strategy": labels,
        "baseline": pooled.baseline,
        "markets": len(markets),
        "months": len(every_month),
        "first": month_name(every_month[0]),
        "last": month_name(every_month[-1]),
    }
    if options.exclude:
        columns["excluded"] = "; ".join(dict.fromkeys(filter(None, (one.periods[period].without for one in markets))))
    draws = None if note else Draws.random(len(every_month), options.draws, options.seed, block)
    for basis, suffix in BASES.items():
        returns = [one.returns(labels, period, basis) for one in markets]
        sds = np.array([one.std(axis=0) for one in returns])
        ratios = sds / sds[:, [base]]
        columns[f"sd_ratio{suffix}"] = np.exp(np.log(ratios).mean(axis=0))
        columns[f"wins{suffix}"] = (ratios < 1 - _SAME_SD).sum(axis=0)
        columns |= _tests(pooled, returns, months, draws, suffix)
        for market, own in zip(markets, ratios, strict=True):
            columns[f"sd_ratio{suffix}_in_{market.name}"] = own
    return pd.DataFrame(columns | {"block": np.nan if note else block, "note": note})


def _short_market_note(markets: list[PooledMarket], period: str) -> str:
    """A market weighs as much as any other, so a few blocks of a short one would make up most of the error."""
    short = [one.name for one in markets if one.periods[period].month_count < LEAST_MONTHS]
    return f"too short to test: each market needs {LEAST_MONTHS} months, unlike {listed(short)}" if short else ""


def _tests(
    pooled: PooledLineup, returns: list[Floats], months: list[Ints], draws: Draws | None, suffix: str
) -> Columns:
    entrants = list(pooled.entrants.values())
    base = list(pooled.entrants).index(pooled.baseline)
    pool = pool_markets(returns, months)
    p_values, adjusted, margins, in_set = np.full((4, len(entrants)), np.nan)
    if draws:
        p_values, margins = pooled_test(pool, base, draws)
        p_values[base] = np.nan
        margins[base] = np.nan
        adjusted = holm_over_distinct(p_values, pool.copies, base)
        ranked = [at for at, one in enumerate(entrants) if not one.is_factor]
        influences = pool.influences[:, ranked]
        in_set[ranked] = studentised_set_p(pool.log_sds[ranked], influences, draws.block, pooled.options.seed)
    gaps = pool.log_sds - pool.log_sds[base]
    return {
        f"sd_ratio{suffix}_low": np.exp(gaps - margins),
        f"sd_ratio{suffix}_high": np.exp(gaps + margins),
        f"p_sd{suffix}": p_values,
        f"p_sd{suffix}_holm": adjusted,
    } | set_columns(in_set, suffix)
