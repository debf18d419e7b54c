"""The league's stores, universes and rivals."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import backtest
from backtest.engine.settings import Settings

OURS = ("learned", "auto", "ensemble")
COMBINED = ("best of rivals", "mix of rivals")
BEST_RIVAL = "best rival"
MARKETS = ("us", "australia", "india", "us_early", "funds", "futures")
WINDOWS = ("126d", "252d", "504d", "756d", "1260d")
_DAILY_RIVALS = ("nl-lw", "sf-nl-lw", "poet", "ewma", "ewvol-nl", "average-oracle:pairs=12", "dcc-nl", "afm1-dcc-nl")
_MONTHLY_RIVALS = ("lw", "nl-lw", "sf-nl-lw", "poet", "ewma", "ewvol-nl", "average-oracle")


@dataclass(frozen=True)
class Case:
    """One universe. `extras` are rivals that only it can run, and that enter no combination."""

    title: str
    group: str
    store: str
    options: dict[str, Any] = field(default_factory=dict)
    extras: tuple[str, ...] = ()

    @property
    def is_daily(self) -> bool:
        return self.options.get("frequency") == "daily"

    @property
    def rivals(self) -> dict[str, str]:
        """By label."""
        if self.group == "holding":
            return {}
        if self.is_daily:
            names = [*_DAILY_RIVALS, "idr-dcc-nl"] if self.store in MARKETS else _DAILY_RIVALS
            single = {f"{name.split(':')[0]} {days}": f"{name}:window={days}" for name in names for days in WINDOWS}
        else:
            single = {name: name for name in _MONTHLY_RIVALS}
        members = ",".join(single.values())
        combined = dict(zip(COMBINED, (f"best({members})", f"mix({members})"), strict=True))
        return single | {name: name for name in self.extras} | combined

    @property
    def settings(self) -> Settings:
        return Settings.among({"start": "2010-01"} | self.options)


def _daily(title: str, group: str, store: str, extras: tuple[str, ...] = (), **options: Any) -> Case:
    return Case(title, group, store, {"frequency": "daily", "window": "756d"} | options, extras)


def _changed(case: Case, group: str, words: str, **options: Any) -> Case:
    return replace(case, title=case.title + words, group=group, options=case.options | options)


_SQUEEZE = ("squeeze-kernel",)  # at 400 stocks, one window takes it about 15 s
_STOCKS = {
    "us-100": _daily("US 100", "stocks", "us", _SQUEEZE, top=100),
    "us-400": _daily("US 400", "stocks", "us", top=400),
    "australia": _daily("Australia 100", "stocks", "australia", _SQUEEZE, top=100),
    "india": _daily("India 200", "stocks", "india", _SQUEEZE, top=200),
}
_FUNDS = _daily("Funds", "other assets", "funds", _SQUEEZE, start="2010-04")  # the first month with 1,260 days
_SECTORS = ("characteristics-fm",)
CASES = {
    **_STOCKS,
    "funds": _FUNDS,
    "funds-long-only": _changed(_FUNDS, "other assets", ", long-only", long_only=True),
    "futures": _daily("Futures", "other assets", "futures", _SQUEEZE, start="1996-01"),
    **{
        f"{name}-long-only": _changed(_STOCKS[name], "long-only", "", long_only=True)
        for name in ("us-100", "australia")
    },
    **{f"{name}-cost-aware": _changed(case, "cost-aware", "", cost_aware=True) for name, case in _STOCKS.items()},
    **{
        f"{name}-{span}": _changed(case, "holding", f", {words}", rebalance=span)
        for name, case in _STOCKS.items()
        for span, words in (("1w", "a week"), ("3m", "a quarter"))
    },
    "sp500-50": _daily("S&P 50", "survivors", "sp500", top=50),
    "sp500-200": _daily("S&P 200", "survivors", "sp500", top=200),
    "survivors-100": _daily("US survivors 100", "survivors", "survivors", _SECTORS, top=100, end="2025-12"),
    "sp500-50-monthly": Case("S&P 50", "monthly", "sp500-monthly", {"top": 50}),
    "sp500-200-monthly": Case("S&P 200", "monthly", "sp500-monthly", {"top": 200}),
    "survivors-100-monthly": Case("US survivors 100", "monthly", "survivors-monthly", {"top": 100, "end": "2025-12"}),
    "survivors-500-monthly": Case("US survivors 500", "monthly", "survivors-monthly", {"top": 500, "end": "2025-12"}),
    "hang-seng": Case("Hang Seng", "monthly", "hang-seng", {"window": "60m"}),
    "industries": Case("49 industries", "monthly", "industries"),
    "size-value-100": Case("100 portfolios", "monthly", "size-value-100"),
    "size-value-25": Case("25 portfolios", "monthly", "size-value-25"),
}


def store(name: str, data: Path, work: Path) -> Path:
    """The folder of that store, which is imported on first use."""
    factors = data / "french/F-F_Research_Data_Factors_CSV.zip"
    both = [factors, data / "french/F-F_Research_Data_Factors_daily_CSV.zip"]
    survivors = {"daily": data / "us_daily.parquet", "factors": both, "attributes": data / "us_sectors.csv"}
    sources: dict[str, tuple[str, dict[str, Any]]] = {
        **{market: (f"markets/{market}.parquet", {"drop_invalid": True}) for market in MARKETS},
        "survivors": ("us_monthly.parquet", survivors),
        "survivors-monthly": ("us_monthly.parquet", {"factors": factors}),
        "sp500": ("sp500_monthly.csv.gz", {"daily": data / "sp500_daily.parquet", "factors": both}),
        "sp500-monthly": ("sp500_monthly.csv.gz", {"factors": factors}),
        "industries": ("french/49_Industry_Portfolios_CSV.zip", {"factors": factors}),
        "size-value-100": ("french/100_Portfolios_10x10_trimmed.CSV", {"factors": factors}),
        "size-value-25": ("french/25_Portfolios_5x5_CSV.zip", {"factors": factors}),
        "hang-seng": ("hang_seng_monthly.csv.gz", {}),
    }
    file, options = sources[name]
    folder = work / "stores" / name
    if not (folder / "store.json").exists():
        backtest.import_data(data / file, folder, **options)
    return folder
