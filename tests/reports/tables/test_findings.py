import numpy as np
import pytest

from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.options import CompareOptions
from backtest.reports.tables.findings import finding


def words(result, baseline, holm, mcs, basis="gross"):
    """`holm` and `mcs` hold the p-values of ew, lw and ff3f, of which lw has the lowest SD before costs."""
    sds, suffix = {"gross": (0.2, 0.15, 0.16), "net": (0.2, 0.17, 0.16)}[basis], {"gross": "", "net": "_net"}[basis]
    records = [
        {"strategy": label, "top": 8, "months": 100, f"sr{suffix}": 1 - sd}
        | {f"sd{suffix}": sd, f"p_sd{suffix}_holm": p, f"mcs_p{suffix}": in_set}
        for label, sd, p, in_set in zip(("ew", "lw", "ff3f"), sds, holm, mcs, strict=True)
    ]
    lineup = load_lineup(result, CompareOptions(baseline=baseline))
    return " ".join(finding(lineup, records, basis, lineup.whole))


def test_the_finding_gives_the_gap_its_test_and_the_rivals_in_the_set(result):
    text = words(result, "ew", (np.nan, 0.0002, 0.5), (0.1, 1, 0.5))
    assert text.startswith("LW had the lowest risk: an annual standard deviation of 0.150.")
    assert "25.0% below the 0.200 of EW (paired test, Holm-adjusted p < 0.001)." in text
    assert ". FF3F could be as good: it is in the 90% model confidence set." in text
    assert "The highest Sharpe ratio was 0.850, by LW." in text
    assert "although" not in text


@pytest.mark.parametrize(
    ("holm", "in_set", "verdict", "clash"),
    [
        (0.06, 0.004, "Every other strategy is outside", "outside the set, although the paired test against it is not"),
        (0.01, 0.2, "EW could be as good", "in the set, although the paired test against it is"),
    ],
)
def test_the_verdict_follows_the_confidence_set_alone_and_says_when_the_paired_test_differs(
    result, holm, in_set, verdict, clash
):
    text = words(result, "ew", (np.nan, holm, 0.5), (in_set, 1, 0.01))
    assert verdict in text
    assert f"EW is {clash} significant at 5%." in text


def test_the_net_finding_uses_net_figures(result):
    text = words(result, "ew", (np.nan, 0.5, 0.01), (0, 0.05, 1), "net")
    assert text.startswith("FF3F had the lowest risk")
    assert "Every other strategy is outside" in text
    assert "after costs of 50 bp" in text
