"""What a panel holds."""

import numpy as np
import pandas as pd

from backtest.core.months import day_name, month_name, months_of
from backtest.core.spans import PERIODS_A_YEAR, Span
from backtest.data.contents import Contents
from backtest.data.eligibility import history_lengths, investable
from backtest.data.rows import Rows


def describe(panel: Contents, span: int | str | Span) -> pd.Series:
    rows, window = panel.monthly, Span.parse(span).whole_periods(PERIODS_A_YEAR["monthly"])
    first, last = int(rows.time.min()), int(rows.time.max())
    months = last - first + 1
    known = np.flatnonzero(~np.isnan(rows["ret"]))
    counts = np.bincount(rows.time[known] - first, minlength=months)
    lives = sum(int(rows.time[span.stop - 1] - rows.time[span.start]) + 1 for _, span in rows.spans())
    has_caps = "mcap" in rows.columns
    extremes = known[np.argpartition(rows["ret"][known], [min(3, len(known) - 1), -min(3, len(known))])]
    facts = {
        "Span": f"{month_name(first)} to {month_name(last)} ({months:,} months)",
        "Assets": f"{len(rows.names):,}",
        "Assets per month": f"{counts.min():,} to {counts.max():,}, median {np.median(counts):,.0f}",
        "Coverage": (
            f"{len(known):,} returns: {len(known) / lives:.1%} of the months between each asset's first and last"
        ),
        "Market caps": f"for {(rows['mcap'][known] > 0).mean():.1%} of returns" if has_caps else "none, so no --top",
        "Largest J": _largest_size(rows, first, months, window, has_caps),
        "Lowest returns": _cells(rows, extremes[:3], 1),
        "Highest returns": _cells(rows, extremes[-3:], -1),
        "Delistings": f"{int(rows['delisted'].sum()):,}",
        "Returns across gaps": f"{int(rows['spans_gap'].sum()):,}",
        "Membership": f"{rows['member'].mean():.1%} of rows" if "member" in rows.columns else "none",
        "Factors": _factors(panel.factors),
        "Daily returns": _daily(panel),
        "Sources": "\n".join(", ".join(source.values()) for source in panel.provenance.sources),
        "Import notes": "\n".join(note for note in panel.provenance.notes if not _names_a_source(note, panel)),
        "Caveats": "\n".join(panel.provenance.caveats),
    }
    return pd.Series({name: text for name, text in facts.items() if text})


def _names_a_source(note: str, panel: Contents) -> bool:
    return any(note.startswith(f"{source['file']}: {source['layout']}") for source in panel.provenance.sources)


def _largest_size(rows: Rows, first: int, months: int, window: int, has_caps: bool) -> str:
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
    return (", ".join(factors.columns) + span or "none") + ("" if "RF" in factors else "; results are raw returns")


def _daily(panel: Contents) -> str:
    if panel.fine is None:
        return "none"
    days = panel.fine.time
    return f"{len(days):,}, {day_name(days.min())} to {day_name(days.max())}"
