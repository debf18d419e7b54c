"""Remake reports/league: `learned` against every rival, on equal data.

    python -m scripts.league DATA WORK [--only CASE...] [--jobs N]

reports/README.md lists the files of DATA. WORK keeps the stores and runs. The rivals' runs there are reused as they
are, so delete them after changing a rival.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

import backtest
from scripts.league_tables import ALL, OURS, PERIODS, publish

LEAGUE = Path(__file__).parents[1] / "reports/league"
DAILY_RIVALS = {
    "nl-lw 120m": "nl-lw:frequency=monthly:window=120m",
    "nl-lw 260w": "nl-lw:frequency=weekly:window=260w",
    "nl-lw 1260d": "nl-lw",
    "nl-lw 504d": "nl-lw:window=504d",
    "sf-nl-lw 120m": "sf-nl-lw:frequency=monthly:window=120m",
    "sf-nl-lw 1260d": "sf-nl-lw",
    "sf-nl-lw 252d": "sf-nl-lw:window=252d",
    **{name: name for name in ("poet", "ewma", "dcc-nl", "afm1-dcc-nl", "ewvol-nl")},
    "average-oracle 252d": "average-oracle:window=252d",
}
MONTHLY_RIVALS = {name: name for name in ("lw", "nl-lw", "sf-nl-lw", "poet", "ewma", "ewvol-nl", "average-oracle")}
ENSEMBLE = {"daily": "ensemble:frequency=monthly:window=120m", "monthly": "ensemble"}


@dataclass(frozen=True)
class Case:
    """One run of every strategy. `title` names each of its universes in the tables."""

    store: str
    title: str
    group: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def frequency(self) -> str:
        return self.options.get("frequency", "monthly")

    @property
    def rivals(self) -> dict[str, str]:
        return DAILY_RIVALS if self.frequency == "daily" else MONTHLY_RIVALS


def cases(data: Path) -> dict[str, Case]:
    trained_on = set(pd.read_parquet(data / "us_monthly.parquet", columns=["asset"])["asset"])
    unseen = tuple(sorted(set(pd.read_csv(data / "sp500_monthly.csv.gz")["asset"]) - trained_on))
    daily = {"frequency": "daily", "min_history": "10y"}
    us, sp500 = {"top": (100, 500), "end": "2025-12"}, {"top": (50, 200)}
    return {
        "sp500": Case("sp500", "S&P", "daily", daily | sp500),
        "us": Case("us", "US", "daily", daily | us),
        "sp500-monthly": Case("sp500-monthly", "S&P", "monthly", sp500),
        "us-monthly": Case("us-monthly", "US", "monthly", us),
        "industries": Case("industries", "49 industries", "portfolios"),
        "size-value-100": Case("size-value-100", "100 portfolios", "portfolios"),
        "size-value-25": Case("size-value-25", "25 portfolios", "portfolios"),
        "hang-seng": Case("hang-seng", "Hang Seng", "unseen", {"window": "60m"}),
        "unseen": Case("sp500", "76 S&P", "unseen", daily | {"assets": unseen}),
        "unseen-monthly": Case("sp500-monthly", "76 S&P", "unseen", {"assets": unseen}),
        "sp500-cost-aware": Case("sp500", "S&P", "cost-aware", daily | sp500 | {"cost_aware": True}),
        "us-cost-aware": Case("us", "US", "cost-aware", daily | us | {"cost_aware": True}),
    }


def store(name: str, data: Path, work: Path) -> Path:
    factors = data / "french/F-F_Research_Data_Factors_CSV.zip"
    both = [factors, data / "french/F-F_Research_Data_Factors_daily_CSV.zip"]
    sources: dict[str, tuple[str, dict[str, Any]]] = {
        "us": ("us_monthly.parquet", {"daily": data / "us_daily.parquet", "factors": both}),
        "us-monthly": ("us_monthly.parquet", {"factors": factors}),
        "sp500": ("sp500_monthly.csv.gz", {"daily": data / "sp500_daily.parquet", "factors": both}),
        "sp500-monthly": ("sp500_monthly.csv.gz", {"factors": factors}),
        "industries": ("french/49_Industry_Portfolios_CSV.zip", {"factors": factors}),
        "size-value-100": ("french/100_Portfolios_10x10_trimmed.CSV", {"factors": factors}),
        "size-value-25": ("french/25_Portfolios_5x5_CSV.zip", {"factors": factors}),
        "hang-seng": ("hang_seng_monthly.csv.gz", {}),
    }
    folder, (file, options) = work / "stores" / name, sources[name]
    if not (folder / "store.json").exists():
        backtest.import_data(data / file, **options).save(folder)
    return folder


def run(case: Case, strategies: dict[str, str], panel: Path, out: Path, jobs: int | None) -> None:
    backtest.run(
        panel, strategies, out=out, overwrite=True, figure=False, progress=True, jobs=jobs, start="2010-01",
        score=case.group != "cost-aware", **case.options,
    )  # fmt: skip


def measured(case: Case, folder: Path) -> pd.DataFrame:
    """Every strategy against ours, on the run's own returns and, for a daily run, on its months too."""
    runs = [folder / OURS, folder / "rivals"]
    table = backtest.compare(runs, PERIODS if case.group == "daily" else ALL, baseline=OURS)
    parts = [table.assign(returns=case.frequency)]
    if case.group == "daily":
        monthly = backtest.compare(runs, ALL, baseline=OURS, frequency="monthly").assign(returns="monthly")
        parts.append(monthly.drop(columns=["qlike", "bias", "bias_ew"]))  # the forecasts were of days
    table = pd.concat(parts)
    universes = [case.title if pd.isna(top) else f"{case.title} {top}" for top in table["top"]]
    return table.assign(group=case.group, universe=universes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", help="Run only these cases. The tables use the saved runs of the rest.")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    every = cases(given.data)
    for name in every if given.only is None else given.only:
        case, folder = every[name], given.work / name
        panel = store(case.store, given.data, given.work)
        if not (folder / "rivals/run.json").exists():
            run(case, case.rivals | {"ensemble": ENSEMBLE[case.frequency]}, panel, folder / "rivals", given.jobs)
        run(case, {OURS: OURS}, panel, folder / OURS, given.jobs)
    finished = [(case, given.work / name) for name, case in every.items() if (given.work / name / OURS).exists()]
    publish(pd.concat([measured(case, folder) for case, folder in finished]), LEAGUE)


if __name__ == "__main__":
    main()
