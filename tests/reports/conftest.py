import pytest

from backtest import report, run, synthetic_market

LONG = "a_very_long_name_that_goes_on_and_on_without_any_space_at_all:and=more"


@pytest.fixture(scope="session")
def names():
    """Labels that every format must keep as text."""
    return {"ew": "ew", "A&B_1%": "lw", "<b>": "ff3f", "=1+1": "oas", "_$x^{é 中</script>\\": "hrp", LONG: "lw-corr"}


@pytest.fixture(scope="session")
def bias():
    return "Survivorship-biased: made so for this test."


@pytest.fixture(scope="session")
def folder(tmp_path_factory, names, bias):
    """A report."""
    out, panel = tmp_path_factory.mktemp("report"), synthetic_market(20, 130, start="1995-01")
    panel.provenance.caveats.append(bias)
    result = run(panel, names, top=[6, 12], window=40, jobs=1)
    report(result, out, ["all", "<i>&=2001-01:2004-12"], draws=1999, jobs=1)
    return out
