"""What a panel holds."""

from collections import defaultdict

import numpy as np
import pandas as pd

from backtest.core.errors import SettingsError, first_few
from backtest.core.factor_names import RISK_FREE
from backtest.core.time.months import day_name, month_name, months_of
from backtest.core.time.spans import PERIODS_A_YEAR, Span
from backtest.data.fields import FIELDS
from backtest.data.store.attributes import ALWAYS, Attributes
from backtest.data.store.contents import Contents
from backtest.data.store.eligibility import history_lengths, investable
from backtest.data.store.rows import Rows, distinct

_MOST_LINES = 12
_EXTREMES = 3  # returns shown from each end


def describe(panel: Contents, span: int | str | Span) -> pd.Series:
    """Lines of text by topic. `span` is the history that an asset needs to count towards the largest J."""
    rows = panel.monthly.without_padding()
    try:
        window = Span.parse(span).whole_periods(PERIODS_A_YEAR["monthly"])
    except ValueError as error:
        raise SettingsError(f"--window must be {error}, not {span!r}.") from None
    first = int(rows.time.min())
    last = int(rows.time.max())
    months = last - first + 1
    known = np.flatnonzero(~np.isnan(rows["ret"]))
    counts = np.bincount(rows.time[known] - first, minlength=months)
    lives = sum(int(rows.time[span.stop - 1] - rows.time[span.start]) + 1 for _, span in rows.spans())
    has_caps = "mcap" in rows.columns
    extremes = known[np.argpartition(rows["ret"][known], [min(_EXTREMES, len(known) - 1), -min(_EXTREMES, len(known))])]
    fine = "Weekly" if panel.finest == "weekly" else "Daily"
    facts = {
        "Span": f"{month_name(first)} to {month_name(last)} ({months:,} months)",
        "Assets": f"{len(rows.names):,}",
        "Assets per month": f"{counts.min():,} to {counts.max():,}, median {np.median(counts):,.0f}",
        "Coverage": (
            f"{len(known):,} returns: {len(known) / lives:.1%} of the months between each asset's first and last"
        ),
        "Market caps": f"for {(rows['mcap'][known] > 0).mean():.1%} of returns" if has_caps else "none, so no --top",
        "Largest J": _largest_size(rows, first, months, window, has_caps),
        "Lowest returns": _cells(rows, extremes[:_EXTREMES], 1),
        "Highest returns": _cells(rows, extremes[-_EXTREMES:], -1),
        "Delistings": f"{int(rows['delisted'].sum()):,}",
        "Returns across gaps": f"{int(rows['spans_gap'].sum()):,}",
        "Membership": f"{rows['member'].mean():.1%} of rows" if "member" in rows.columns else "none",
        "Factors": _factors(panel.factors),
        f"{fine} factors": _fine_factors(panel.fine_factors),
        f"{fine} returns": _fine_returns(panel.fine),
        "Daily bars": _bars(panel),
        "Attributes": _attributes(panel.attributes),
        "Sources": _some(_sources(panel.provenance.sources)),
        "Import notes": _some(panel.provenance.notes),
        "Caveats": "\n".join(panel.provenance.caveats),
    }
    return pd.Series({name: text for name, text in facts.items() if text})


def _some(lines: list[str]) -> str:
    """The first and the latest of a long list, such as years of updates."""
    if len(lines) > _MOST_LINES:
        half = _MOST_LINES // 2
        lines = [*lines[:half], f"... {len(lines) - 2 * half:,} more, in store.json", *lines[-half:]]
    return "\n".join(lines)


def _sources(sources: list[dict[str, str]]) -> list[str]:
    """Files that were read alike are named together."""
    files = defaultdict(list)
    for source in sources:
        files[", ".join(value for key, value in source.items() if key != "file")].append(source["file"])
    return [f"{first_few(names, len(names), 3)}: {layout}" for layout, names in files.items()]


def _attributes(attributes: Attributes) -> str:
    return "\n".join(
        f"{name}: {'text' if attributes.is_text(name) else 'numbers'} for {len(distinct(rows.asset)):,} assets, "
        + ("undated" if rows.time.max() == ALWAYS else f"last dated {day_name(rows.time.max())}")
        for name, rows in attributes.tables.items()
    )


def _largest_size(rows: Rows, first: int, months: int, window: int, has_caps: bool) -> str:
    """The J that lasts to the end, from each quarter of the months in which any asset can be held."""
    allowed = investable(rows, history_lengths(rows), window, has_caps)
    counts = np.bincount(rows.time[allowed] - first, minlength=months)
    if not counts.any():
        return f"0: no asset has {window} months of history"
    start = int(np.argmax(counts > 0))
    lasting = np.minimum.accumulate(counts[::-1])[::-1]
    steps = [start + quarter * (months - 1 - start) // 4 for quarter in range(4)]
    since = {int(lasting[at]): month_name(first + at + 1) for at in steps[::-1]}
    spans = ", ".join(f"{size:,} from {month}" for size, month in sorted(since.items()))
    return f"{spans}; at most {counts.max():,} (window {window})"


def _cells(rows: Rows, at: np.ndarray, sign: int) -> str:
    at = at[np.argsort(sign * rows["ret"][at])]
    return "; ".join(
        f"{rows['ret'][i]:+.1%} {rows.names[rows.asset[i]]} {month_name(rows.time[i])}" for i in at.tolist()
    )


def _factors(factors: pd.DataFrame) -> str:
    months = months_of(factors.dropna().index)
    span = f" ({month_name(months[0])} to {month_name(months[-1])})" if len(months) else ""
    return (", ".join(factors.columns) + span or "none") + ("" if RISK_FREE in factors else "; results are raw returns")


def _fine_factors(factors: pd.DataFrame) -> str:
    if factors.empty:
        return ""
    return f"{', '.join(factors.columns)} ({factors.index[0]:%Y-%m-%d} to {factors.index[-1]:%Y-%m-%d})"


def _bars(panel: Contents) -> str:
    if panel.fine is None:
        return ""
    shares = {name: 1 - np.isnan(panel.fine[name]).mean() for name in panel.columns("bars")}
    return ", ".join(f"{FIELDS[name].plural} for {share:.1%} of returns" for name, share in shares.items())


def _fine_returns(rows: Rows | None) -> str:
    if rows is None:
        return "none"
    span = f"{day_name(rows.time.min())} to {day_name(rows.time.max())}"
    return f"{len(rows):,} of {len(distinct(rows.asset)):,} assets, {span}"
