"""The tables and the figure of reports/league, from the comparisons that scripts/league.py makes."""

from pathlib import Path

import pandas as pd

from backtest.core.output.spreadsheets import write_csv
from backtest.reports.figures import style
from backtest.reports.tables.formats import Cell, Number, Table, p_value, to_markdown

OURS, OWN = "learned", ("learned", "ensemble")
ALL, PERIODS = "all", ["all", "2010 to 2017=:2017-12", "from 2018=2018-01:"]
COLUMNS = ["group", "universe", "returns", "period", "first", "last", "strategy", "sd", "p_sd", "p_sd_holm"]
COLUMNS += ["turnover", "sd_net", "sr_net", "qlike", "bias", "bias_ew"]
# Each table's title, and the group and returns that it shows.
TABLES = {
    "Daily returns": ("daily", "daily"),
    "The same portfolios' monthly returns": ("daily", "monthly"),
    "With --cost-aware, daily returns": ("cost-aware", "daily"),
    "Monthly data only": ("monthly", "monthly"),
    "French's portfolios, monthly": ("portfolios", "monthly"),
    "Stocks not trained on, daily": ("unseen", "daily"),
    "Stocks not trained on, monthly": ("unseen", "monthly"),
}
CAVEAT = (
    "From 2010, before costs, rebalanced monthly. The US and S&P panels hold survivors, and their caps carry "
    "look-ahead. The weights of learned are point in time, but it was designed with hindsight, "
    "and trained on the US panel."
)
P_VALUES = "p is the bootstrap p-value of equal variance with learned, adjusted by Holm's method."


def publish(results: pd.DataFrame, folder: Path) -> None:
    results = results.reindex(columns=COLUMNS).reset_index(drop=True)
    folder.mkdir(exist_ok=True)
    write_csv(results.round(5), folder / "league.csv")
    whole = results[results["period"] == ALL]
    parts = {
        title: whole[(whole["group"] == group) & (whole["returns"] == returns)]
        for title, (group, returns) in TABLES.items()
    }
    parts = {title: part for title, part in parts.items() if len(part)}
    halves = {f"Daily returns, {name}": part for name, part in results[results["period"] != ALL].groupby("period")}
    tables = [summary(parts | halves), *(league(title, part) for title, part in parts.items())]
    head = f"# The league\n\n{CAVEAT} [Method](../../docs/learned.md#results) and [data](../README.md#data).\n"
    (folder / "README.md").write_text("\n".join([head, *map(to_markdown, tables)]), "utf-8")
    draw(parts["Daily returns"], folder / "league")


def summary(parts: dict[str, pd.DataFrame]) -> Table:
    header = [
        "Universe",
        "Best rival",
        "Its SD",
        "learned",
        "p",
        "p, Holm",
        "ensemble",
        "Turnover",
        "Bias",
        "Bias, 1/N",
    ]
    note = "Each rival is the best in hindsight. Turnover, which is monthly, and the bias statistics are learned's."
    table = Table("summary", "Change in SD against the best rival", header, notes=[note])
    for title, part in parts.items():
        table.rows.append(title)
        changes = []
        for universe, rows in part.groupby("universe", sort=False):
            rows = rows.set_index("strategy")
            best, ours = rows.loc[rows["sd"].drop(list(OWN)).idxmin()], rows.loc[OURS]
            changes.append(rows["sd"][list(OWN)] / best["sd"] - 1)
            learned, ensemble = (f"{change:+.1%}" for change in changes[-1])
            scores = [Number(ours[name], 2) for name in ("turnover", "bias", "bias_ew")]
            tests = [p_value(best[name]) for name in ("p_sd", "p_sd_holm")]
            table.rows.append([universe, best.name, Number(best["sd"], 4), learned, *tests, ensemble, *scores])
        if len(changes) > 1:
            learned, ensemble = (f"{change:+.1%}" for change in pd.DataFrame(changes).mean())
            table.rows.append(["Mean", "", "", learned, "", "", ensemble, "", "", ""])
    return table


def league(title: str, part: pd.DataFrame) -> Table:
    sd, p_values = (_by_universe(part, column) for column in ("sd", "p_sd_holm"))
    header = ["Strategy", *(name for universe in sd for name in (universe, "p"))]
    table = Table("league", f"Annual SD. {title}", header, notes=[P_VALUES])
    for strategy in _ranked(sd):
        row: list[Cell] = [strategy]
        for universe in sd:
            value = sd.loc[strategy, universe]
            row += [
                Number(value, 4, value == sd[universe].min()),
                p_value(p_values.loc[strategy, universe]),
            ]
        table.rows.append(row)
    return table


def draw(part: pd.DataFrame, stem: Path) -> None:
    sd = _by_universe(part, "sd")
    sd = sd.loc[_ranked(sd)[::-1]]
    with style.journal_style():
        figure, panels = style.panels(len(sd.columns), 3.4, columns=len(sd.columns), sharex=True, sharey=True)
        for axes, universe in zip(panels, sd, strict=True):
            excess = 100 * (sd[universe] / sd.loc[OURS, universe] - 1)
            bars = axes.barh(sd.index, excess, color=["C0" if name in OWN else "0.65" for name in sd.index])
            axes.bar_label(bars, [f"{100 * value:.1f}%" for value in sd[universe]], padding=2, fontsize=6.5)
            axes.set(title=f"{universe} stocks", xlabel="SD above learned's, %")
            axes.margins(x=0.3, y=0.02)
            axes.grid(axis="y", visible=False)
        style.save(figure, stem, f"Labels give the annual SD of daily returns. {CAVEAT}", ["png"])


def _by_universe(part: pd.DataFrame, column: str) -> pd.DataFrame:
    return part.pivot(index="strategy", columns="universe", values=column)[part["universe"].unique()]


def _ranked(sd: pd.DataFrame) -> list[str]:
    return list((sd / sd.min()).mean(axis=1).sort_values().index)
