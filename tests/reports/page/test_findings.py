import numpy as np
import pytest

from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.options import CompareOptions
from backtest.reports.page.findings import finding


def words(result, baseline, holm, mcs, basis="gross"):
    """`holm` and `mcs` hold the p-values of ew, lw and ff3f, of which lw has the lowest SD before costs."""
    sds, suffix = {"gross": (0.2, 0.15, 0.16), "net": (0.2, 0.17, 0.16)}[basis], {"gross": "", "net": "_net"}[basis]
    records = [
        {"strategy": label, "top": 8, "months": 100, f"sr{suffix}": 1 - sd}
        | {f"sd{suffix}": sd, f"p_sd{suffix}_holm": p, f"mcs_p{suffix}": in_set}
        for label, sd, p, in_set in zip(("ew", "lw", "ff3f"), sds, holm, mcs, strict=True)
    ]
    return " ".join(finding(load_lineup(result, CompareOptions(baseline=baseline)), records, basis, "Then"))


def test_a_small_p_value_is_more_than_noise(result):
    text = words(result, "ew", (np.nan, 0.0002, 0.5), (0.3, 1, 0.5))
    assert text.startswith("LW had the lowest risk: an annual standard deviation of 0.150.")
    assert "25.0% below the 0.200 of EW, a gap that is more than noise (Holm-adjusted p < 0.001)." in text
    assert text.count("could be as good") == 1
    assert ". FF3F could be as good. The highest Sharpe ratio was 0.850, by LW." in text


def test_a_gap_called_noise_does_not_rule_the_rival_out(result):
    text = words(result, "ew", (np.nan, 0.06, 0.5), (0.01, 1, 0.01))
    assert "within what noise could produce (Holm-adjusted p = 0.060). EW could be as good." in text
    assert "rule out" not in text


@pytest.mark.parametrize(("p", "verdict"), [(0.04, "rule out every other"), (0.2, ". FF3F could be as good")])
def test_a_baseline_that_wins_is_judged_by_its_own_tests(result, p, verdict):
    assert verdict in words(result, "lw", (0.01, np.nan, p), (0.5, 1, 0.5))


def test_the_net_finding_uses_net_figures(result):
    text = words(result, "ew", (np.nan, 0.5, 0.01), (0, 0.05, 1), "net")
    assert text.startswith("FF3F had the lowest risk")
    assert "rule out every other" in text
    assert "after costs of 50 bp" in text
