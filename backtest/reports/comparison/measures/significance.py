"""Every test among the strategies of one size and period."""

from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import counted
from backtest.core.score_names import LOSS_COLUMNS
from backtest.reports.comparison.lineup import BASES, Lineup, Performance, side_by_side
from backtest.reports.comparison.periods import Period
from backtest.reports.statistics.blocks import Draws, months_needed
from backtest.reports.statistics.inference import LEAST_MONTHS_HAC, Pair, diebold_mariano_p
from backtest.reports.statistics.multiple import (
    MCS_SIZE,
    first_copies,
    holm_over_distinct,
    lowest_loss_p,
    lowest_variance_p,
)

Columns = dict[str, Any]  # by name, a value for each strategy
_NO_RISK = 1e-14  # a smaller SD is rounding


def too_short_note(months: int, block: int) -> str:
    """Why there are no tests on so few months, or nothing where there are enough."""
    needed = months_needed(block)
    if months >= needed:
        return ""
    test = "a test" if needed == months_needed(1) else f"a test on blocks of {block} months"
    return f"too short to test: {counted(months, 'month')}, and {test} needs {needed}"


def set_columns(p_values: Floats, suffix: str) -> Columns:
    """From the (K,) p-values of the confidence set for the lowest variance."""
    is_in = [None if np.isnan(p) else bool(p > MCS_SIZE) for p in p_values]
    return {f"mcs_p{suffix}": p_values, f"in_mcs{suffix}": is_in}


class PeriodTests:
    """The tests of one period. Every size and basis uses the same bootstrap draws."""

    def __init__(self, lineup: Lineup, period: Period) -> None:
        self._lineup = lineup
        self._months = period.months
        self._month_count = period.month_count
        self._block = lineup.block(period)
        self._too_short = too_short_note(self._month_count, self._block)
        self._seed = lineup.options.seed
        self._draws = None
        if lineup.baseline and not self._too_short:
            self._draws = Draws.random(self._month_count, lineup.options.draws, self._seed, self._block)

    def results(self, group: dict[str, Performance]) -> dict[str, dict[str, Any]]:
        """By label, the columns of a comparison. `group` has the strategies of one size, cut to the period."""
        labels = list(group)
        columns: Columns = {}
        for basis, suffix in BASES.items():
            returns = side_by_side(group, basis)
            if self._lineup.baseline:
                columns |= self._against_baseline(labels, returns, suffix)
            columns |= set_columns(self._confidence_sets(labels, returns), suffix)
        for loss in LOSS_COLUMNS:
            if any(loss in one for one in group.values()):
                columns |= self._forecast_tests(labels, side_by_side(group, loss), loss)
        shared = {"block": np.nan if self._too_short else self._block, "note": self._note(labels)}
        return {label: {name: one[at] for name, one in columns.items()} | shared for at, label in enumerate(labels)}

    def _peers(self, labels: list[str]) -> list[list[int]]:
        return [[labels.index(label) for label in peers] for peers in self._lineup.peers(labels)]

    def _confidence_sets(self, labels: list[str], returns: Floats) -> Floats:
        p_values = _unknown(labels)
        if not self._too_short:
            for peers in self._peers(labels):
                p_values[peers] = lowest_variance_p(returns[:, peers], self._months, self._block, self._seed)
        return p_values

    def _against_baseline(self, labels: list[str], returns: Floats, suffix: str) -> Columns:
        """Holm's family is the distinct strategies that are tested against the baseline."""
        p_sd = _unknown(labels)
        p_sr = _unknown(labels)
        p_sr_hac = _unknown(labels)
        tests = {f"p_sd{suffix}": p_sd, f"p_sr{suffix}": p_sr, f"p_sr{suffix}_hac": p_sr_hac}
        if self._draws is None or self._lineup.baseline not in labels:
            return tests | {f"{name}_holm": _unknown(labels) for name in tests}
        base = labels.index(self._lineup.baseline)
        has_risk = returns.std(axis=0) > _NO_RISK
        for at in range(len(labels)):
            if at == base or not (has_risk[at] and has_risk[base]):
                continue
            pair = Pair(returns[:, at], returns[:, base], months=self._months)
            bootstrapped = pair.bootstrap_p(self._draws)
            p_sd[at] = bootstrapped["variance"]
            p_sr[at] = bootstrapped["sharpe"]
            if self._month_count >= LEAST_MONTHS_HAC:
                p_sr_hac[at] = pair.sharpe_hac_p()
        copies = first_copies(returns)
        return tests | {f"{name}_holm": holm_over_distinct(p, copies, base) for name, p in tests.items()}

    def _forecast_tests(self, labels: list[str], losses: Floats, loss: str) -> Columns:
        """Losses compare only on the same assets, so each group has its own reference: the baseline, or its first."""
        raw = _unknown(labels)
        adjusted = _unknown(labels)
        in_set = _unknown(labels)
        references = [""] * len(labels)
        for peers in self._peers(labels):
            scored = [at for at in peers if np.isfinite(losses[:, at]).any()]
            if not scored:
                continue
            base = next((at for at in scored if labels[at] == self._lineup.baseline), scored[0])
            for at in scored:
                references[at] = labels[base]
            is_known = np.isfinite(losses[:, scored]).all(axis=1)
            known = losses[is_known]
            months = self._months[is_known]
            if len(np.unique(months)) >= months_needed(self._block):
                raw[scored] = [diebold_mariano_p(known[:, at], known[:, base], months) for at in scored]
                raw[base] = np.nan
                adjusted[scored] = holm_over_distinct(raw[scored], first_copies(known[:, scored]), scored.index(base))
                are_means = self._is_finer_run(labels[base])
                in_set[scored] = lowest_loss_p(known[:, scored], months, self._block, self._seed, are_means)
        return {f"p_{loss}": raw, f"p_{loss}_holm": adjusted, f"mcs_p_{loss}": in_set, "score_baseline": references}

    def _is_finer_run(self, label: str) -> bool:
        """Whether its run scored finer returns than those that are compared."""
        info = self._lineup.infos[self._lineup.entrants[label].run]
        return bool(info["settings"].get("frequency", "monthly") != self._lineup.frequency)

    def _note(self, labels: list[str]) -> str:
        baseline = self._lineup.baseline
        if self._too_short:
            return self._too_short
        if baseline and baseline not in labels:
            return f"no tests: {baseline} has no result at this size"
        if baseline and self._month_count < LEAST_MONTHS_HAC:
            return f"bootstrap tests only: the HAC test needs {LEAST_MONTHS_HAC} months"
        return ""


def _unknown(labels: list[str]) -> Floats:
    return np.full(len(labels), np.nan)
