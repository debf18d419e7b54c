"""The manual's commands run as written, and its links lead somewhere."""

import re
import shlex

import pandas as pd
import pytest

from tests.helpers import ROOT, market_frames

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("*/README.md"), ROOT / "CHANGELOG.md"]


def test_the_worked_example_goes_from_price_files_to_trades(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices = 50 * (1 + market_frames(assets=10, months=63)["daily"]).cumprod()
    sectors = pd.DataFrame({"asset": prices.columns, "sector": list("ABCDABCDAB"), "cost": range(4, 14)})
    sectors.to_csv("sectors.csv", index=False)
    (tmp_path / "limits.csv").write_text("on,name,min,max\nsector,*,,0.4\nasset,*,,0.15\n")
    (tmp_path / "holdings.csv").write_text("asset,value\nS00001,60000\nS00002,30000\ncash,10000\n")
    (tmp_path / "prices").mkdir()
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/weights.md").read_text(), re.DOTALL)
    for block, until in zip(blocks, ("1995-02", "1995-03"), strict=True):
        for name, column in prices.loc[:until].items():
            column.rename("Adj Close").rename_axis("Date").to_csv(f"prices/{name}.csv")
        for line in block.splitlines():
            quick = ["--formats", "svg", "--jobs", 1] if " report " in line else []
            said = cli(*shlex.split(line)[1:], *quick).out
    trades = pd.read_csv("trades.csv").merge(sectors)
    assert set(trades["date"]) == {"1995-03-31"}
    assert trades["trade_value"].sum() == pytest.approx(10_000)
    assert trades["weight"].max() <= 0.15 + 1e-9
    assert trades.groupby("sector")["weight"].sum().max() <= 0.4 + 1e-9
    assert f"{(trades['trade'].abs() * trades['cost']).sum() / 1e4:.3%}" in said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (path, anchor)
