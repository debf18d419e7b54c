"""Strategies side by side, period by period, with significance."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.errors import SettingsError
from backtest.core.months import month_name
from backtest.engine.metrics import drawdowns, paper_metrics, sharpe_ratio
from backtest.execution.pool import one_thread
from backtest.reports.inference import LEAST_MONTHS, LEAST_MONTHS_HAC, MCS_SIZE, Draws, Pair, confidence_set_p, holm
from backtest.reports.periods import Period, choose_periods
from backtest.reports.tracks import Runs, Track, Tracks, load_tracks, net_at

DRAWS = 4999
_MOST_DRAWS = 100_000
_HIGHEST_BREAK_EVEN_BPS = 1000
_TESTS = [f"p_{metric}{basis}" for basis in ("", "_net") for metric in ("sd", "sr")]


def compare(
    runs: Runs,
    periods: str | Iterable[str] | None = None,
    *,
    baseline: str | None = None,
    costs: Iterable[float] = (),
    draws: int = DRAWS,
    seed: int = 0,
) -> pd.DataFrame:
    """One row per period, size and strategy. docs/compare.md lists the columns.

    Args:
        runs: a `Result` or the path of a run, or several in a list or by name in a dict.
        periods: ranges such as '1996-02:2019-12' and presets such as 'nber'. By default the whole run.
        baseline: the strategy to test the others against.
        costs: other cost levels, in basis points, at which to give net results.
        draws: bootstrap draws.
    """
    tracks = load_tracks(runs)
    return compare_tracks(
        tracks, choose_periods(periods, tracks.months), baseline and tracks.find(baseline), costs, draws, seed
    )


def compare_tracks(
    tracks: Tracks, periods: list[Period], baseline: str | None, costs: Iterable[float], draws: int, seed: int
) -> pd.DataFrame:
    costs = list(costs)
    if not all(0 <= cost < math.inf for cost in costs):
        raise SettingsError("--costs must be basis points that are not negative.")
    if not 99 <= draws <= _MOST_DRAWS or seed < 0:
        raise SettingsError(f"--draws must be from 99 to {_MOST_DRAWS:,}, and --seed must not be negative.")
    rows = []
    with one_thread():
        for period in periods:
            months = tracks.months[period.inside]
            span = {"period": period.name, "first": month_name(months[0]), "last": month_name(months[-1])}
            resamples = Draws.random(len(months), draws, seed) if baseline and len(months) >= LEAST_MONTHS else None
            for top, whole in tracks.by_size.items():
                group = {
                    label: {name: values[period.inside] for name, values in track.items()}
                    for label, track in whole.items()
                }
                tests = _tests(group, baseline, resamples, seed)
                for (label, track), tested in zip(group.items(), tests, strict=True):
                    basics = paper_metrics(track["gross"], track["net"], track["turnover"], len(track["net"]), 12)
                    rows.append({"strategy": label, "top": top} | basics | span | _more_metrics(track, costs) | tested)
    table = pd.DataFrame(rows).astype({"top": "Int64", "in_mcs": "boolean"})
    return table.assign(caveat="; ".join(tracks.labels)) if tracks.labels else table


def _more_metrics(track: Track, costs: list[float]) -> dict[str, float]:
    predicted = math.sqrt(12 * track["predicted_variance"].mean())
    metrics = {
        "max_drawdown": drawdowns(track["gross"] + track["rf"]).max(),
        "max_drawdown_net": drawdowns(track["net"] + track["rf"]).max(),
        "gross_exposure": track["gross_exposure"].mean(),
        "max_weight": track["max_weight"].max(),
        "min_weight": track["min_weight"].min(),
        "effective_assets": track["effective_assets"].mean(),
        "predicted_sd": predicted,
    }
    for cost in costs:
        at_cost = paper_metrics(track["gross"], net_at(track, cost), track["turnover"], len(track["net"]), 12)
        metrics |= {f"{name}_{cost:g}bps": at_cost[name] for name in ("sd_net", "av_net", "sr_net")}
    return metrics


def _tests(group: dict[str, Track], baseline: str | None, resamples: Draws | None, seed: int) -> list[dict[str, Any]]:
    """For each strategy of one size and period. Holm's family is the strategies tested against the baseline."""
    gross = np.column_stack([track["gross"] for track in group.values()])
    rows: list[dict[str, Any]] = [{} for _ in group]
    note, mcs = "", np.full(len(group), np.nan)
    if len(gross) < LEAST_MONTHS:
        note = f"too short to test: {len(gross)} months, and a test needs {LEAST_MONTHS}"
    else:
        mcs = confidence_set_p(gross, seed)
    if baseline:
        if not note and baseline not in group:
            note = f"no tests: {baseline} has no result at this size"
        elif not note and len(gross) < LEAST_MONTHS_HAC:
            note = f"bootstrap tests only: the HAC tests need {LEAST_MONTHS_HAC} months"
        for row, (label, track) in zip(rows, group.items(), strict=True):
            row |= dict.fromkeys(
                [
                    *(test + kind for kind in ("", "_holm", "_hac", "_hac_holm") for test in _TESTS),
                    "break_even_bps",
                ],
                np.nan,
            )
            if baseline in group and label != baseline:
                row |= _against(track, group[baseline], resamples)
        for test in (test + kind for test in _TESTS for kind in ("", "_hac")):
            for row, adjusted in zip(rows, holm(np.array([row[test] for row in rows])), strict=True):
                row[f"{test}_holm"] = adjusted
    return [
        row | {"mcs_p": p, "in_mcs": None if np.isnan(p) else p > MCS_SIZE, "note": note}
        for row, p in zip(rows, mcs, strict=True)
    ]


def _against(track: Track, base: Track, resamples: Draws | None) -> dict[str, float]:
    found = {"break_even_bps": break_even_cost(track, base)}
    for column, suffix in (("gross", ""), ("net", "_net")):
        if resamples is None or min(track[column].std(), base[column].std()) < 1e-14:
            continue
        pair = Pair(track[column], base[column])
        for statistic, p in pair.bootstrap_p(resamples).items():
            name = f"p_{'sd' if statistic == 'variance' else 'sr'}{suffix}"
            found |= {
                name: p,
                f"{name}_hac": pair.hac_p(statistic) if len(track[column]) >= LEAST_MONTHS_HAC else np.nan,
            }
    return found


def break_even_cost(track: Track, base: Track) -> float:
    """The cost in basis points, paid by both, at which their net Sharpe ratios are equal. NaN if none is."""
    from scipy.optimize import brentq

    def lead(cost: float) -> float:
        return sharpe_ratio(net_at(track, cost), 12) - sharpe_ratio(net_at(base, cost), 12)

    low, at_zero = 0.0, lead(0)
    for high in (50, 200, _HIGHEST_BREAK_EVEN_BPS):
        if at_zero * lead(high) < -1e-18:
            return float(brentq(lead, low, high, xtol=1e-9))
        low = high
    return np.nan
