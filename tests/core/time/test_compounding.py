import numpy as np
import pytest

from backtest.core.time.compounding import compound, compound_factors, growth, run_starts
from backtest.core.time.trading_days import frequency_of_dates

NAN = np.nan


def test_a_missing_return_earns_nothing_and_a_run_without_any_is_missing():
    returns = np.array([0.1, NAN, 0.1, NAN, NAN, -0.5])
    starts = run_starts(np.array([3, 3, 3, 4, 4, 7]))
    assert compound(returns, starts) == pytest.approx([0.21, NAN, -0.5], nan_ok=True)
    assert growth(returns) == pytest.approx(0.605)


def test_the_market_compounds_with_the_risk_free_rate_in_it():
    table = np.array([[0.09, 0.1, 0.01], [0.09, 0.1, 0.01], [0.02, NAN, 0.0], [0.0, 0.3, 0.0]])
    found = compound_factors(table, ["Mkt-RF", "SMB", "RF"], np.array([0, 2]))
    assert found == pytest.approx(np.array([[0.21 - 0.0201, 0.21, 0.0201], [0.02, NAN, 0]]), nan_ok=True)


@pytest.mark.parametrize(
    ("days", "frequency"),
    [([3, 1, 2, 6], "daily"), ([0, 7], "weekly"), ([0, 6, 14, 21], "weekly"), ([0, 9], "monthly"), ([5, 5], None)],
)
def test_the_frequency_is_that_of_the_typical_step(days, frequency):
    assert frequency_of_dates(np.array(days)) == frequency
