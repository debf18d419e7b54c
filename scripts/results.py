"""Remake the published tables and figures in reports/: python -m scripts.results DATA WORK

DATA holds the files that reports/README.md lists. WORK is a scratch folder, from which runs resume.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import backtest
from backtest.core.spreadsheets import write_csv
from backtest.reports.tables import Number, Table, to_markdown

REPORTS = Path(__file__).parents[1] / "reports"
SIZES = [50, 100, 200]
PAPER = "ew,dnn-fm,sdnn-fm,poet,ff3f,nl-lw,sf-nl-lw,rn-fm"
CLASSICAL = ["poet", "ff3f", "nl-lw", "sf-nl-lw", "rn-fm"]
OTHERS = "linear-fm,sfm-poet,lw,lw-market,lw-corr,oas,qis,quest,sf-quest,glasso,ewma,hrp,dcc-nl"
BLEND = {"ensemble": "ensemble", "ensemble-monthly": "ensemble:daily=0"}
PARTS = ["ensemble:daily=0:monthly=0", "ensemble:daily=0:steady=0", "ensemble:monthly=0:steady=0"]
HALVES = ["all", "1996-2009=:2009-12", "2010-2021=2010-01:"]
CAVEAT = (
    "Survivorship-biased: 227 members of the S&P 500 on 2021-12-31. Caps are a proxy scaled back from 2021, so they "
    "carry look-ahead. Three returns are doubtful (DHR 2016-07, TSN 1986-04, TRV 1986-06)."
)

data, work = map(Path, sys.argv[1:])
factors = data / "french/F-F_Research_Data_Factors_CSV.zip"
sp500 = backtest.import_data(
    data / "sp500_monthly.csv.gz", factors=factors, daily=data / "sp500_daily.parquet", caveats=[CAVEAT]
)


def run(name: str, strategies: object, panel: backtest.Panel = sp500, **options: object) -> backtest.Result:
    options = ({"top": SIZES} if panel is sp500 else {}) | options
    return backtest.run(panel, strategies, out=work / name, overwrite=True, figure=False, **options)


def publish(table: Table) -> None:
    (REPORTS / f"{table.name}.md").write_text(to_markdown(table), "utf-8")


def named(names: str) -> dict[str, str]:
    return {name: name for name in names.split(",")}


def main_report() -> None:
    result = run("sp500", named(f"{PAPER},linear-fm") | {"ensemble": "ensemble"})
    backtest.report(result, work / "report", ["paper", "nber", "crises"], overwrite=True)
    (folder := REPORTS / "sp500").mkdir(exist_ok=True)
    for pattern in (
        "tables/performance-paper-?.md",
        "tables/*-paper-2.md",
        "figures/cumulative-sd*.png",
        "figures/*-200.png",
        "figures/s*.png",
    ):
        for file in (work / "report").glob(pattern):
            shutil.copy(file, folder)


def every_strategy() -> None:
    result = run("sp500", named(f"{PAPER},{OTHERS}") | BLEND)
    write_csv(result.summary, REPORTS / "sp500/summary.csv")
    paper = run("accounting", PAPER, accounting="paper").summary.pivot(
        index="strategy", columns="top", values="turnover"
    )
    table = Table("sp500/all-strategies", "Every strategy, 1996-02 to 2021-12", ["Strategy"], notes=[CAVEAT])
    table.header += [f"{name} {top}" for name in ("SD", "PT", "Net SR", "Paper's accounting: PT") for top in SIZES]
    wide = result.summary.pivot(index="strategy", columns="top", values=["sd", "turnover", "sr_net"]).astype(float)
    for name in wide["sd"].mean(axis=1).sort_values().index:
        table.rows.append([name, *map(Number, [*wide.loc[name], *paper.reindex([name]).iloc[0]])])
    publish(table)


def seeds() -> None:
    summaries = [run("sp500", "linear-fm,dnn-fm,sdnn-fm", seed=seed).summary for seed in range(5)]
    spread = pd.concat(summaries).groupby(["strategy", "top"], sort=False)["sd"].agg(["min", "mean", "max"])
    rows = [[f"{name}, J = {top}", *(Number(value, 4) for value in row)] for (name, top), row in spread.iterrows()]
    publish(
        Table(
            "sp500/seeds",
            "Annual SD over seeds 0 to 4, 1996-02 to 2021-12",
            ["Strategy", "Lowest", "Mean", "Highest"],
            rows,
            [CAVEAT],
        )
    )


def against_best(label: str, runs: list[backtest.Result], ours: list[str], period: str, rivals: list[str]) -> list:
    """Rows that set each of `ours` against the rival with the lowest SD in that period and size."""
    rows = []
    for top, group in backtest.compare(runs, period).groupby("top", dropna=False):
        sd = group.set_index("strategy")["sd"]
        best = sd.reindex(rivals).idxmin()
        tested = backtest.compare(runs, period, baseline=best)
        tested = tested[tested["top"].fillna(0) == (0 if pd.isna(top) else top)].set_index("strategy")
        for name in ours:
            gap, row = 100 * (sd[name] / sd[best] - 1), tested.loc[name]
            case = label if pd.isna(top) else f"{label}, J = {top}"
            numbers = (
                Number(sd[best], 4),
                Number(sd[name], 4),
                Number(gap, 1),
                Number(row["p_sd"]),
                Number(row["turnover"], 2),
            )
            rows.append([case, name, best, *numbers])
    return rows


def ensemble() -> None:
    header = ["Data", "Ours", "Best rival", "Its SD", "Our SD", "Gap, %", "p", "Our turnover"]
    table = Table("ensemble", "The ensemble against the best classical estimator", header)
    table.notes = [
        "p: Ledoit-Wolf bootstrap test of equal variance, not adjusted for picking the best rival.",
        f"S&P: {CAVEAT}",
    ]
    runs = [
        run("sp500", named(",".join(CLASSICAL)) | BLEND),
        run("aware", {"ensemble-cost-aware": "ensemble"}, cost_aware=True),
    ]
    for period in HALVES:
        table.rows += against_best(
            f"S&P {period.partition('=')[0]}",
            runs,
            ["ensemble-monthly", "ensemble", "ensemble-cost-aware"],
            period,
            CLASSICAL,
        )

    rivals = [*CLASSICAL, "lw", "lw-market", "lw-corr", "qis", "glasso"]
    others = {
        "49 industries": ("french/49_Industry_Portfolios_CSV.zip", 120),
        "100 portfolios": ("french/100_Portfolios_10x10_trimmed.CSV", 120),
        "Hang Seng": ("hang_seng_monthly.csv.gz", 120),
        "Hang Seng, window 60": ("hang_seng_monthly.csv.gz", 60),
    }
    for label, (file, window) in others.items():
        is_us = file.startswith("french")
        panel = backtest.import_data(data / file, factors=[factors] * is_us)
        usable = [name for name in rivals if is_us or name not in ("ff3f", "rn-fm")]
        result = run(label, [*usable, "ensemble"], panel, window=window)
        for period in ("all", "2010-01:") if is_us else ("all",):
            span = "-".join(backtest.compare(result, period).iloc[0][["first", "last"]].str[:4])
            table.rows += against_best(f"{label} {span}", [result], ["ensemble"], period, usable)
    publish(table)

    parts = backtest.compare(
        run("sp500", [*PARTS, "ensemble:daily=0", "ensemble:steady=0", "ensemble:leverage=0", "ensemble"]), HALVES[1:]
    )
    sd = parts.pivot(index="strategy", columns=["period", "top"], values="sd").loc[parts["strategy"].unique()]
    rows = [[name, *(Number(value, 4) for value in np.array(row))] for name, row in sd.iterrows()]
    publish(
        Table(
            "ensemble-parts",
            "Annual SD of the ensemble's views, S&P panel",
            ["Strategy", *(f"{period}, {top}" for period, top in sd)],
            rows,
            [CAVEAT],
        )
    )


for step in (ensemble, main_report, every_strategy, seeds):
    step()
