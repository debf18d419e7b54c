"""The columns that tables show: their headings, their meanings in words, and how their cells are made."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from backtest.core.score_names import FROBENIUS, QLIKE
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.measures.performance import HIGHEST_BREAK_EVEN_BPS
from backtest.reports.comparison.names import size_name
from backtest.reports.tables.cells import Cell, Number, Table, digits_for, p_value, stars, with_best

Measures = Mapping[str, Any]  # a row of a comparison


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes:
        key: in a comparison.
        meaning: a sentence for the notes.
        best: which end is bold, among strategies that ran on the same terms.
        digits: by default they suit its own values, or those of the key `scale`.
        test, error: the keys of the p-value that gives its stars, and of its standard error.
        spell: makes a cell that is not a plain number.
    """

    heading: str
    key: str
    meaning: str = ""
    group: str = ""
    best: Literal["lowest", "highest"] | None = None
    digits: int | None = None
    scale: str = ""
    unit: float = 1
    test: str = ""
    error: str = ""
    spell: Callable[[Measures], Cell] | None = None


def value_of(record: Measures, key: str) -> float:
    """NaN where the row lacks it."""
    value = record.get(key)
    return math.nan if value is None else float(value)


def p_column(heading: str, key: str, group: str, meaning: str = "") -> Column:
    return Column(heading, key, meaning, group, spell=lambda record: p_value(value_of(record, key)))


def digits_of(column: Column, records: Sequence[Measures], asked: int | None) -> int:
    """`asked` is --digits, which leaves counts whole."""
    if column.spell or column.digits == 0:
        return 0
    return asked or column.digits or digits_for(value_of(record, column.scale or column.key) for record in records)


def cells_of(column: Column, records: Sequence[Measures], lineup: Lineup, digits: int) -> list[Cell]:
    """For the records of one size."""
    if column.spell:
        return [column.spell(record) for record in records]
    cells = {record["strategy"]: Number(value_of(record, column.key) / column.unit, digits) for record in records}
    if column.best:
        for peers in lineup.peers(cells):
            ranked = with_best([cells[label].value for label in peers], column.best == "lowest", digits)
            cells |= dict(zip(peers, ranked, strict=True))
    for record in records:
        cells[record["strategy"]].marks = stars(value_of(record, column.test))
    return list(cells.values())


def by_size(records: Sequence[Measures]) -> dict[int | None, list[Measures]]:
    sizes: dict[int | None, list[Measures]] = {}
    for record in records:
        sizes.setdefault(record["top"], []).append(record)
    return sizes


def listing(name: str, title: str, columns: list[Column], records: Sequence[Measures], lineup: Lineup) -> Table:
    """A row for each strategy, under a heading for each size. Columns with nothing to show are left out."""
    columns = with_values(columns, records)
    table = Table(name, title, ["Strategy", *(column.heading for column in columns)], notes=[meanings(columns)])
    if any(column.group for column in columns):
        groups = groupby(["", *(column.group for column in columns)])
        table.groups = [(heading, len(list(members))) for heading, members in groups]
    digits = [digits_of(column, records, lineup.options.digits) for column in columns]
    for top, group in by_size(records).items():
        table.rows.append(size_name(top))
        cells = [cells_of(column, group, lineup, places) for column, places in zip(columns, digits, strict=True)]
        for record, *row in zip(group, *cells, strict=True):
            table.rows.append([lineup.name(record["strategy"]), *row])
            errors = [value_of(record, column.error) for column in columns]
            if not all(map(math.isnan, errors)):
                pairs = zip(errors, digits, strict=True)
                table.rows.append(["", *(Number(error, places, form="bracketed") for error, places in pairs)])
    return table


def meanings(columns: Iterable[Column]) -> str:
    """The note that explains their headings."""
    return " ".join(dict.fromkeys(column.meaning for column in columns if column.meaning))


def with_values(columns: Iterable[Column], records: Sequence[Measures]) -> list[Column]:
    """Those of the columns that have something to show."""
    return [column for column in columns if any(has_value(record, column.key) for record in records)]


def has_value(record: Measures, key: str) -> bool:
    """Whether there is anything to show."""
    value = record.get(key)
    return bool(value) if isinstance(value, str) else not math.isnan(value_of(record, key))


def performance_columns(suffix: str, group: str = "") -> list[Column]:
    meaning = "SD, AV, SR: annualised standard deviation, average return and Sharpe ratio."
    return [
        Column("SD", f"sd{suffix}", meaning, group, "lowest", test=f"p_sd{suffix}_holm"),
        Column("AV", f"av{suffix}", meaning, group, "highest", scale="sd"),
        Column("SR", f"sr{suffix}", meaning, group, "highest", digits=3, test=f"p_sr{suffix}_holm"),
    ]


def turnover_column(group: str = "") -> Column:
    return Column("PT", "turnover", "PT: portfolio turnover, the sum of |trades| per month.", group, "lowest", 3)


def monthly_sd_column(group: str = "") -> Column:
    meaning = "Monthly SD: the annualised SD of monthly returns, before costs."
    return Column("Monthly SD", "sd_monthly", meaning, group, "lowest")


def drawdown_column(heading: str, suffix: str, group: str = "") -> Column:
    meaning = "Drawdown: the largest fall of wealth from a peak, within any one unbroken stretch of the period."
    return Column(heading, f"max_drawdown{suffix}", meaning, group, "lowest")


PREDICTED_SD = Column(
    "Predicted SD", "predicted_sd", "Predicted SD: the annual SD that the estimator expected.", scale="sd"
)
HOLDINGS = [
    Column("Exposure", "gross_exposure", "Exposure: mean sum of |w|; 1 means no short sales.", "Weights", digits=2),
    Column("Max", "max_weight", "Max, Min: the largest and smallest weight ever held.", "Weights", digits=3),
    Column("Min", "min_weight", "", "Weights", digits=3),
    Column("Effective J", "effective_assets", "Effective J: mean (sum |w|)² / sum w².", "Weights", digits=0),
]  # fmt: skip
SCORES_IN_BRIEF = [
    Column("QLIKE", QLIKE, "QLIKE: the loss of the covariance forecast; lower is better.", "Forecasts", "lowest", 3),
    Column(
        "Bias", "bias", "Bias: the SD of returns, each divided by its predicted SD; 1 is right.", "Forecasts", digits=3
    ),
]
ASSETS_HELD = Column("J", "most_assets", "J: the range of the number of assets.", spell=lambda row: assets_held([row]))


def assets_held(records: Sequence[Measures]) -> str:
    """Such as '43 to 50', or nothing where the runs did not record it."""
    known = [record for record in records if has_value(record, "most_assets")]
    if not known:
        return ""
    fewest = min(one["fewest_assets"] for one in known)
    most = max(one["most_assets"] for one in known)
    return f"{most:,.0f}" if fewest == most else f"{fewest:,.0f} to {most:,.0f}"


def equality_columns(key: str, group: str, baseline: str) -> list[Column]:
    meaning = (
        f"p-values for no difference from {baseline}, by Ledoit and Wolf's tests. Boot.: block bootstrap. "
        "Holm: the same, adjusted for the number of distinct strategies tested."
    )
    return [p_column("Boot.", key, group, meaning), p_column("Holm", f"{key}_holm", group)]


def sharpe_test_columns(suffix: str, group: str, baseline: str) -> list[Column]:
    hac = p_column("HAC", f"p_sr{suffix}_hac", group, "HAC: the asymptotic test, not adjusted.")
    return [*equality_columns(f"p_sr{suffix}", group, baseline), hac]


def confidence_set_column(heading: str, suffix: str, group: str = "") -> Column:
    meaning = "MCS: above 0.10, the strategy is in the 90% model confidence set for the lowest variance."
    return p_column(heading, f"mcs_p{suffix}", group, meaning)


def break_even_column(baseline: str) -> Column:
    meaning = (
        f"Wins at costs: the costs, paid by both, at which its net Sharpe ratio is above that of {baseline}, "
        f"from 0 to {HIGHEST_BREAK_EVEN_BPS:,} basis points (bp). The bound is the break-even cost. "
        "Costs at which both lose money do not count."
    )
    return Column("Wins at costs", "break_even_side", meaning, spell=_winning_costs)


def _winning_costs(record: Measures) -> Cell:
    side = record.get("break_even_side")
    cost = value_of(record, "break_even_bps")
    if side in ("below", "above"):
        return f"{side} {cost:.0f} bp" if cost >= 10 else f"{side} {cost:.2g} bp"
    return side if side in ("always", "never") else Number(math.nan)


def benchmark_columns(suffix: str, baseline: str, factors: Sequence[str]) -> list[Column]:
    active = (
        f"TE, IR: tracking error and information ratio, the annualised SD of the return less that of {baseline}, "
        "and its mean over that SD."
    )
    alpha = (
        "Alpha (annualised) and the loadings come from a regression of excess returns on the factors, with Newey-West "
        "standard errors in brackets. *, **, ***: alpha differs from zero at 10%, 5%, 1%."
    )
    return [
        Column("TE", f"tracking_error{suffix}", active, "Active return"),
        Column("IR", f"information_ratio{suffix}", "", "Active return", digits=3),
        Column(
            "Alpha",
            f"alpha{suffix}",
            alpha,
            "Factor model",
            scale="sd",
            test=f"p_alpha{suffix}",
            error=f"alpha{suffix}_se",
        ),
        *(
            Column(name, f"beta_{name}{suffix}", group="Factor model", digits=3, error=f"beta_{name}{suffix}_se")
            for name in factors
        ),
        Column("R²", f"r2{suffix}", group="Factor model", digits=2),
    ]


def score_columns(records: Sequence[Measures]) -> list[Column]:
    """Frobenius losses are far below 1, so they are shown in a power of ten that suits them."""
    losses = [value_of(record, FROBENIUS) for record in records]
    power = math.floor(math.log10(min((loss for loss in losses if loss > 0), default=1)))
    qlike = "QLIKE: (log det S + mean r'inv(S)r) / J, for the forecast S and returns r at the run's own frequency."
    frobenius = f"Frobenius: the mean squared entry of S less the mean rr', in units of 1e{power}. Lower is better."
    bias = (
        "Bias: the SD of returns over their predicted SD, for the strategy's own portfolio and for equal weights. "
        "It is 1 when risk is forecast rightly, and above 1 when risk is underestimated."
    )
    tests = (
        "DM: p-value of Diebold and Mariano's test of equal loss, and Holm: its adjustment. "
        "MCS: above 0.10, the strategy is in the 90% model confidence set for the lowest loss."
    )
    columns = []
    for key, group, meaning, unit in ((QLIKE, "QLIKE", qlike, 1), (FROBENIUS, "Frobenius", frobenius, 10**power)):
        columns += [
            Column("Loss", key, meaning, group, "lowest", digits=3, unit=unit),
            p_column("DM", f"p_{key}", group, tests),
            p_column("Holm", f"p_{key}_holm", group),
            p_column("MCS", f"mcs_p_{key}", group),
        ]
    return [*columns, Column("Own", "bias", bias, "Bias", digits=2), Column("Equal", "bias_ew", "", "Bias", digits=2)]
