"""Remake the published tables and figures in reports/: python -m scripts.results DATA WORK [STEP...]

DATA holds the files that reports/README.md lists. WORK is a scratch folder, from which runs resume.
"""

import argparse
import shutil
from functools import cache
from pathlib import Path

import pandas as pd

import backtest
from backtest.core.output.spreadsheets import write_csv
from backtest.reports.tables.cells import Number, Table, p_value
from backtest.reports.tables.formats import to_markdown

REPORTS = Path(__file__).parents[1] / "reports"
SIZES = [50, 100, 200]
PAPER = "ew,dnn-fm,sdnn-fm,poet,ff3f,nl-lw,sf-nl-lw,rn-fm"
OTHERS = "linear-fm,sfm-poet,lw,lw-market,lw-corr,oas,qis,quest,sf-quest,glasso,ewma,hrp"
FED_DAYS = "dcc-nl,afm1-dcc-nl,ewvol-nl,sf-nl-lw:frequency=daily:window=252d,ensemble"
FLOORS = (0.0001, 0.01, 0.1, 0.5)
TABLE_14 = {  # Caner and Daniele's annual SDs at each of SIZES
    "ew": (0.147, 0.147, 0.150),
    "dnn-fm": (0.139, 0.137, 0.143),
    "sdnn-fm": (0.140, 0.137, 0.144),
    "poet": (0.147, 0.146, 0.144),
    "ff3f": (0.145, 0.143, 0.144),
    "nl-lw": (0.150, 0.145, 0.136),
    "sf-nl-lw": (0.148, 0.142, 0.135),
    "rn-fm": (0.143, 0.142, 0.143),
}
SP500_CAVEAT = (
    "Survivorship-biased: 227 members of the S&P 500 on 2021-12-31. Caps are a proxy scaled back from 2021, so they "
    "carry look-ahead. Three returns are doubtful (DHR 2016-07, TSN 1986-04, TRV 1986-06)."
)
US_CAVEAT = (
    "Survivorship-biased: 1,662 stocks listed in the US in August 2026. Caps are a proxy scaled back from 2026, so "
    "they carry look-ahead."
)


@cache
def store(name: str) -> Path:
    monthly, daily, caveat = {
        "sp500": ("sp500_monthly.csv.gz", "sp500_daily.parquet", SP500_CAVEAT),
        "us": ("us_monthly.parquet", "us_daily.parquet", US_CAVEAT),
    }[name]
    factors = [data / f"french/F-F_Research_Data_Factors{kind}_CSV.zip" for kind in ("", "_daily")]
    folder = work / f"{name}-store"
    backtest.import_data(data / monthly, folder, factors=factors, daily=data / daily, caveats=[caveat], overwrite=True)
    return folder


def run(strategies: str, **options: object) -> backtest.Result:
    folder = work / "sp500"
    return backtest.run(store("sp500"), strategies, top=SIZES, out=folder, overwrite=True, figure=False, **options)


def publish(table: Table) -> None:
    (REPORTS / f"{table.name}.md").write_text(to_markdown(table), "utf-8")


def copy(source: Path, patterns: list[str], name: str) -> None:
    (folder := REPORTS / name).mkdir(exist_ok=True)
    for pattern in patterns:
        for file in source.glob(pattern):
            shutil.copy(file, folder)


def paper() -> None:
    result = run(f"{PAPER},linear-fm")
    sd = result.summary.pivot(index="strategy", columns="top", values="sd")
    header = ["Strategy", *(f"{whose}, J = {top}" for whose in ("Ours", "Table 14") for top in SIZES)]
    rows = [[name, *map(Number, [*sd.loc[name], *theirs])] for name, theirs in TABLE_14.items()]
    publish(Table("sp500/beside-the-paper", "Annual SD before costs, 1996-02 to 2021-12", header, rows, [SP500_CAVEAT]))
    backtest.report(result, work / "report", ["paper", "nber", "crises"], overwrite=True)
    tables = ["performance-paper-?.md", "risk-paper-2.md", "significance-paper-2.md", "networks*.md"]
    figures = ["cumulative-sd-four-panels.png", "networks*.png"]
    copy(work / "report", [*(f"tables/{name}" for name in tables), *(f"figures/{name}" for name in figures)], "sp500")


def every_strategy() -> None:
    summary = run(f"{PAPER},{OTHERS},{FED_DAYS}").summary
    write_csv(summary, REPORTS / "sp500/summary.csv")
    papers = run(PAPER, accounting="paper").summary.pivot(index="strategy", columns="top", values="turnover")
    table = Table("sp500/all-strategies", "Monthly returns, 1996-02 to 2021-12", ["Strategy"])
    table.notes = [f"These also read daily returns: {FED_DAYS.replace(',', ', ')}.", SP500_CAVEAT]
    table.header += [f"{name} {top}" for name in ("SD", "PT", "Net SR", "Paper's accounting: PT") for top in SIZES]
    wide = summary.pivot(index="strategy", columns="top", values=["sd", "turnover", "sr_net"]).astype(float)
    for name in wide["sd"].mean(axis=1).sort_values().index:
        table.rows.append([name, *map(Number, [*wide.loc[name], *papers.reindex([name]).iloc[0]])])
    publish(table)


def seeds() -> None:
    summaries = [run("linear-fm,dnn-fm,sdnn-fm", seed=seed).summary for seed in range(5)]
    spread = pd.concat(summaries).groupby(["strategy", "top"], sort=False)["sd"].agg(["min", "mean", "max"])
    rows = [[f"{name}, J = {top}", *(Number(value, 4) for value in row)] for (name, top), row in spread.iterrows()]
    title = "Annual SD over seeds 0 to 4, 1996-02 to 2021-12"
    publish(Table("sp500/seeds", title, ["Strategy", "Lowest", "Mean", "Highest"], rows, [SP500_CAVEAT]))


def floors() -> None:
    """How far the networks' result rests on our repair of their residual matrix."""
    names = ["ew", *(f"{model}:floor={floor}" for model in ("dnn-fm", "sdnn-fm", "linear-fm") for floor in FLOORS)]
    result = run(",".join(names))
    sd = result.summary.pivot(index="strategy", columns="top", values="sd")
    counts = pd.DataFrame(result.info["counts"]).set_index(["strategy", "top"])
    indefinite = (100 * counts["indefinite"] / counts["windows"]).unstack()
    shrinkage = (100 * counts["mean_repair"].fillna(0) * counts["repairs"] / counts["windows"]).unstack()
    header = [f"{name}, J = {top}" for name in ("SD", "Indefinite, %", "Shrunk by, %") for top in SIZES]
    table = Table("sp500/floors", "Annual SD by the floor of the repair, 1996-02 to 2021-12", ["Strategy", *header])
    for name in names:
        shares = [Number(share, 0) for share in (*indefinite.loc[name], *shrinkage.loc[name])]
        table.rows.append([name, *map(Number, sd.loc[name]), *shares])
    table.notes = [
        "The floor is the least eigenvalue allowed to the residual correlations. Indefinite: the share of windows in "
        "which they had one at or below zero. Shrunk by: the mean weight on the identity, over all windows.",
        SP500_CAVEAT,
    ]
    publish(table)


def robustness() -> None:
    backtest.study(REPORTS / "robustness.toml", work / "robustness", store=store("sp500"), overwrite=True)
    copy(work / "robustness", ["figures/robustness.png", "tables/robustness.*", "wins.csv"], "robustness")


def daily() -> None:
    result = backtest.study(REPORTS / "daily.toml", work / "daily", store=store("us"), overwrite=True, progress=True)
    copy(work / "daily", ["figures/cumulative-sd.png", "tables/networks*.md", "run/summary.csv"], "daily")
    sizes, span = result.info["settings"]["top"], " to ".join(result.info["months"])
    wide = result.summary.pivot(index="strategy", columns="top", values=["sd", "sd_monthly", "turnover"]).astype(float)
    table = Table("daily/protocol", f"The daily protocol, {span}", ["Strategy"])
    table.header += [f"{name}, J = {top:,}" for name in ("Daily SD", "Monthly SD", "Turnover") for top in sizes]
    table.rows = [[name, *map(Number, wide.loc[name])] for name in wide["sd"].mean(axis=1).sort_values().index]
    table.notes = ["Annualised, before costs. 1,260-day windows, or 120 months where named; monthly trades.", US_CAVEAT]
    publish(table)


def daily_networks() -> None:
    """Over more years than J = 1,000 allows."""
    monthly = "DNN-FM monthly=dnn-fm:frequency=monthly,SDNN-FM monthly=sdnn-fm:frequency=monthly"
    sizes, span = [100, 500], "2010-01 to 2025-12"
    options = {"frequency": "daily", "start": "2010-01", "end": "2025-12", "overwrite": True, "figure": False}
    strategies = f"nl-lw,linear-fm,dnn-fm,sdnn-fm,{monthly}"
    result = backtest.run(store("us"), strategies, top=sizes, out=work / "daily-networks", **options)
    header = ["Daily network", "Against", "J", "Daily SD, %", "p", "Monthly SD, %", "p"]
    table = Table("daily/networks-against", f"What daily data and the networks each add, {span}", header)
    pairs = [("dnn-fm", "DNN-FM monthly"), ("sdnn-fm", "SDNN-FM monthly"), ("dnn-fm", "linear-fm"), ("dnn-fm", "nl-lw")]
    for network, rival in pairs:
        views = [
            backtest.compare(view, baseline=rival, strategies=[network, rival]).set_index(["top", "strategy"])
            for view in (result, result.at_frequency("monthly"))
        ]
        for top in sizes:
            table.rows.append([network, rival, f"{top:,}"])
            for view in (one.loc[top] for one in views):
                change = 100 * (view["sd"][network] / view["sd"][rival] - 1)
                table.rows[-1] += [Number(change, 1), p_value(view["p_sd"][network])]
    table.notes = ["Change in SD: negative favours the network. p: Ledoit-Wolf bootstrap, unadjusted.", US_CAVEAT]
    publish(table)


STEPS = {step.__name__: step for step in (paper, every_strategy, seeds, floors, robustness, daily, daily_networks)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="*", help=f"Of {', '.join(STEPS)}. By default all.")
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    for step in arguments.steps or STEPS:
        STEPS[step]()
