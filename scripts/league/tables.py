"""The tables and the figure of reports/league, from the saved runs."""

from pathlib import Path

import pandas as pd

import backtest
from backtest.core.output.spreadsheets import write_csv
from backtest.reports.figures import style
from backtest.reports.tables.cells import Number, Table, p_value
from backtest.reports.tables.formats import to_markdown
from scripts.league.cases import BEST_RIVAL, CASES, COMBINED, OURS, WINDOWS

_PERIODS = {"all": "all", "to 2017": "to 2017=:2017-12", "from 2018": "from 2018=2018-01:"}
_COLUMNS = ["period", "first", "last", "strategy", "sd", "p_sd", "turnover", "sd_net", "sr_net", "bias", "bias_ew"]
_GROUPS = {
    "stocks": "Stock markets with dead stocks",
    "cost-aware": "The same, all with --cost-aware",
    "long-only": "The same, long-only",
    "other assets": "Funds and futures",
    "survivors": "Panels of survivors",
    "monthly": "Monthly data alone",
}
_POOLED = ("stocks", "cost-aware", "survivors", "monthly")
_HEAD = """# The league

Annual SD before costs, with monthly trades. The best rival is chosen with hindsight, for each universe, over the whole
period. [league.csv](league.csv) has every strategy. See also the [method](../../docs/results/league.md).
"""


def publish(work: Path, folder: Path) -> None:
    results = pd.concat([_measured(name, work) for name in CASES if (work / name / "ours/run.json").exists()])
    folder.mkdir(exist_ok=True)
    write_csv(results.round(5), folder / "league.csv")
    whole = results[results["period"] == "all"]
    stocks = whole[whole["group"] == "stocks"]
    tables = [_summary(whole), _pooled(work), _calibration(whole), _every_rival(stocks)]
    (folder / "README.md").write_text("\n".join([_HEAD, *map(to_markdown, tables)]), "utf-8")
    _draw(stocks, folder / "league")


def _measured(name: str, work: Path) -> pd.DataFrame:
    """Ours are tested against the best rival. The other rivals are only measured."""
    case = CASES[name]
    periods = list(_PERIODS.values()) if case.group == "stocks" else "all"
    baseline = BEST_RIVAL if case.rivals else "learned"
    parts = [backtest.compare(work / name / "ours", periods, baseline=baseline)]
    if case.rivals:
        parts.append(backtest.Result.open(work / name / "rivals").summary.assign(period="all"))
    table = pd.concat(parts).reindex(columns=_COLUMNS)
    table.insert(0, "universe", case.title)
    table.insert(0, "group", case.group)
    return table


def best_rival(summary: pd.DataFrame) -> str:
    """The single rival with the lowest SD."""
    sd = summary.set_index("strategy")["sd"]
    return sd.drop([*OURS, *COMBINED, BEST_RIVAL], errors="ignore").idxmin()


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def _summary(whole: pd.DataFrame) -> Table:
    shown = [*OURS, *COMBINED]
    header = [
        "Universe",
        "Best rival",
        "Its SD",
        *shown,
        "p, learned",
        "p, auto",
        "Turnover, learned",
        "Turnover, auto",
    ]
    note = "p is the bootstrap p-value of equal variance with the best rival, unadjusted. Turnover is monthly."
    table = Table("summary", "Change in SD against the best rival", header, notes=[note])
    for group, title in _GROUPS.items():
        ratios = []
        table.rows.append(title)
        for universe, part in whole[whole["group"] == group].groupby("universe", sort=False):
            rows = part.set_index("strategy")
            best_sd = rows.loc[BEST_RIVAL, "sd"]
            ratios.append(rows.loc[shown, "sd"] / best_sd)
            tests = [p_value(rows.loc[name, "p_sd"]) for name in ("learned", "auto")]
            turnovers = [Number(rows.loc[name, "turnover"], 2) for name in ("learned", "auto")]
            changes = map(_percent, ratios[-1])
            table.rows.append([universe, best_rival(part), Number(best_sd, 4), *changes, *tests, *turnovers])
        table.rows.append(["Mean", "", "", *map(_percent, pd.DataFrame(ratios).mean()), "", "", "", ""])
    return table


def _pooled(work: Path) -> Table:
    header = ["Universes", "Period", "Strategy", "Change in SD", "95% interval", "p", "p, Holm"]
    note = "Geometric means. One bootstrap resamples the same months in all universes. Holm's p also counts ensemble."
    table = Table("pooled", "Against each universe's best rival, pooled", header, notes=[note])
    for group in _POOLED:
        runs = {name: work / name / "ours" for name, case in CASES.items() if case.group == group}
        periods = list(_PERIODS.values()) if group == "stocks" else "all"
        pooled = backtest.compare(runs, periods, pool=True, baseline=BEST_RIVAL)
        for row in pooled[pooled["strategy"].isin(["learned", "auto"])].itertuples():
            interval = f"{_percent(row.sd_ratio_low)} to {_percent(row.sd_ratio_high)}"
            tests = [p_value(row.p_sd), p_value(row.p_sd_holm)]
            table.rows.append([_GROUPS[group], row.period, row.strategy, _percent(row.sd_ratio), interval, *tests])
    return table


def _calibration(whole: pd.DataFrame) -> Table:
    header = ["Universe, and time held", "Its own portfolio", "Equal weights"]
    note = "The SD of returns, each divided by its predicted SD, so 1 is right. The default time held is a month."
    table = Table("calibration", "The bias statistic of learned", header, notes=[note])
    scored = whole[(whole["strategy"] == "learned") & whole["bias"].notna()].sort_values("universe")
    table.rows = [[row.universe, Number(row.bias, 2), Number(row.bias_ew, 2)] for row in scored.itertuples()]
    return table


def _by_universe(part: pd.DataFrame) -> pd.DataFrame:
    """SDs, the lowest strategy first."""
    sd = part.pivot(index="strategy", columns="universe", values="sd")[part["universe"].unique()].drop(BEST_RIVAL)
    return sd.loc[(sd / sd.min()).mean(axis=1).sort_values().index]


def _every_rival(stocks: pd.DataFrame) -> Table:
    sd = _by_universe(stocks)
    table = Table("stocks", "Annual SD on the stock markets with dead stocks", ["Strategy", *sd])
    for strategy, values in sd.iterrows():
        cells = [Number(value, 4, value == sd[universe].min()) for universe, value in values.items()]
        table.rows.append([strategy, *cells])
    return table


def _draw(stocks: pd.DataFrame, stem: Path) -> None:
    sd = _by_universe(stocks)
    estimators = sd.index.str.replace(f" ({'|'.join(WINDOWS)})$", "", regex=True)
    sd = sd.groupby(estimators, sort=False).min()[::-1]
    colours = ["C0" if name in OURS else "0.65" for name in sd.index]
    with style.journal_style():
        figure, panels = style.panels(len(sd.columns), 3.4, columns=len(sd.columns), sharex=True, sharey=True)
        for axes, universe in zip(panels, sd, strict=True):
            excess = 100 * (sd[universe] / sd[universe].min() - 1)
            bars = axes.barh(sd.index, excess.fillna(0), color=colours)
            labels = ["not run" if pd.isna(value) else f"{value:.1%}" for value in sd[universe]]
            axes.bar_label(bars, labels, padding=2, fontsize=6.5)
            axes.set(title=universe, xlabel="SD above the lowest, %")
            axes.margins(x=0.3, y=0.02)
            axes.grid(axis="y", visible=False)
        note = "Labels give the annual SD of daily returns from 2010. Each rival has its best window in hindsight."
        style.save(figure, stem, note, ["png"])
