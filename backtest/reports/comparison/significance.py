"""Every test among the strategies of one size and period."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.reports.comparison.lineup import Lineup, Performance, side_by_side
from backtest.reports.comparison.measures import BASES
from backtest.reports.statistics.inference import (
    LEAST_MONTHS,
    LEAST_MONTHS_HAC,
    MCS_SIZE,
    Draws,
    Pair,
    Statistic,
    confidence_set_p,
    diebold_mariano_p,
    first_copies,
    holm_over_distinct,
    month_starts,
)

Columns = dict[str, Any]  # by name, a value for each strategy
LOSSES = ("qlike", "frobenius")
_STATISTICS: dict[str, Statistic] = {"sd": "variance", "sr": "sharpe"}
_NO_RISK = 1e-14


@dataclass
class PeriodTests:
    """`group` and `months` are cut to the period. `draws` is None where there is nothing to bootstrap."""

    lineup: Lineup
    group: dict[str, Performance]
    months: Ints
    draws: Draws | None
    seed: int

    def __post_init__(self) -> None:
        self._labels = list(self.group)
        self._length = len(month_starts(self.months))
        self._peers = [[self._labels.index(label) for label in peers] for peers in self.lineup.peers(self._labels)]

    def results(self) -> dict[str, dict[str, Any]]:
        """By strategy, the columns of a comparison."""
        columns: Columns = {}
        for basis, suffix in BASES.items():
            returns = side_by_side(self.group, basis)
            if self.lineup.baseline:
                columns |= self._against_baseline(returns, suffix)
            p_values = self._unknown()
            if self._length >= LEAST_MONTHS:
                squares = (returns - returns.mean(axis=0)) ** 2
                for peers in self._peers:
                    p_values[peers] = confidence_set_p(squares[:, peers], self.seed, self.months)
            columns[f"mcs_p{suffix}"] = p_values
            columns[f"in_mcs{suffix}"] = [None if np.isnan(p) else p > MCS_SIZE for p in p_values]
        if any("qlike" in one for one in self.group.values()):
            for loss in LOSSES:
                columns |= self._forecast_tests(loss)
        note = {"note": self._note()}
        return {label: {name: one[at] for name, one in columns.items()} | note for at, label in enumerate(self._labels)}

    def _unknown(self) -> Floats:
        return np.full(len(self._labels), np.nan)

    def _against_baseline(self, returns: Floats, suffix: str) -> Columns:
        """Holm's family is the distinct strategies that are tested against the baseline."""
        tests = {f"p_{name}{suffix}{kind}": self._unknown() for name in _STATISTICS for kind in ("", "_hac")}
        if self.draws is None or self.lineup.baseline not in self.group:
            return tests | {f"{name}_holm": self._unknown() for name in tests}
        base = self._labels.index(self.lineup.baseline)
        has_risk = returns.std(axis=0) > _NO_RISK
        for at in range(len(self._labels)):
            if at == base or not (has_risk[at] and has_risk[base]):
                continue
            pair = Pair(returns[:, at], returns[:, base], months=self.months)
            bootstrapped = pair.bootstrap_p(self.draws)
            for name, statistic in _STATISTICS.items():
                tests[f"p_{name}{suffix}"][at] = bootstrapped[statistic]
                if self._length >= LEAST_MONTHS_HAC:
                    tests[f"p_{name}{suffix}_hac"][at] = pair.hac_p(statistic)
        copies = first_copies(returns)
        return tests | {f"{name}_holm": holm_over_distinct(p, copies, base) for name, p in tests.items()}

    def _forecast_tests(self, loss: str) -> Columns:
        """Losses compare only on the same assets, so each group has its own reference: the baseline, or its first."""
        losses = side_by_side(self.group, loss)
        raw = self._unknown()
        adjusted = self._unknown()
        in_set = self._unknown()
        references = [""] * len(self._labels)
        for peers in self._peers:
            scored = [at for at in peers if np.isfinite(losses[:, at]).any()]
            if not scored:
                continue
            base = next((at for at in scored if self._labels[at] == self.lineup.baseline), scored[0])
            known = np.isfinite(losses[:, scored]).all(axis=1)
            own = losses[known]
            months = self.months[known]
            for at in scored:
                references[at] = self._labels[base]
            if len(np.unique(months)) >= LEAST_MONTHS:
                raw[scored] = [diebold_mariano_p(own[:, at], own[:, base], months) for at in scored]
                raw[base] = np.nan
                adjusted[scored] = holm_over_distinct(raw[scored], first_copies(own[:, scored]), scored.index(base))
                in_set[scored] = confidence_set_p(own[:, scored], self.seed, months)
        return {f"p_{loss}": raw, f"p_{loss}_holm": adjusted, f"mcs_p_{loss}": in_set, "score_baseline": references}

    def _note(self) -> str:
        if self._length < LEAST_MONTHS:
            return f"too short to test: {self._length} months, and a test needs {LEAST_MONTHS}"
        if self.lineup.baseline and self.lineup.baseline not in self.group:
            return f"no tests: {self.lineup.baseline} has no result at this size"
        if self.lineup.baseline and self._length < LEAST_MONTHS_HAC:
            return f"bootstrap tests only: the HAC tests need {LEAST_MONTHS_HAC} months"
        return ""
