"""What `compare` prints."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace

from backtest.reports.tables.cells import Table
from backtest.reports.tables.columns import by_size
from backtest.reports.tables.findings import finding
from backtest.reports.tables.formats import NOTE_WIDTH, to_text
from backtest.reports.tables.layouts import PeriodTables


def brief_parts(layouts: Iterable[PeriodTables]) -> Iterator[str | Table]:
    """For each period, the finding at each size and the main table."""
    for one in layouts:
        for records in by_size(one.records).values():
            *paragraphs, scope = finding(one.lineup, records, "gross", one.period)
            yield " ".join([scope, *paragraphs])
        yield one.main()
        yield from one.risk_models()


def as_text(parts: Iterable[str | Table]) -> str:
    """Paragraphs and tables. A terminal needs a long note only once."""
    said: set[str] = set()
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(textwrap.fill(part, NOTE_WIDTH, break_on_hyphens=False))
        else:
            texts.append(to_text(replace(part, notes=[note for note in part.notes if note not in said])))
            said.update(note for note in part.notes if len(note) > NOTE_WIDTH)
    return "\n\n".join(texts)
