"""What `compare` prints."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.tables.cells import Table
from backtest.reports.tables.columns import by_size, listing, meanings
from backtest.reports.tables.findings import brief_finding
from backtest.reports.tables.formats import NOTE_WIDTH, filled, to_text
from backtest.reports.tables.layouts import PeriodTables, risk_models_in_every_period
from backtest.reports.tables.notes import setting_notes, stars_note, untested_notes


def brief_parts(lineup: Lineup, layouts: list[PeriodTables]) -> Iterator[str | Table]:
    """For each period, the main table with the finding at each size under it. The notes come once, at the end."""
    for one in layouts:
        table = listing(one.stem, one.period.caption, one.main_columns, one.records, lineup)
        sizes = by_size(one.records).values()
        findings = [paragraph for records in sizes for paragraph in brief_finding(lineup, records, one.period)]
        yield replace(table, notes=[*findings, *untested_notes(one.records)])
    for table in risk_models_in_every_period(lineup, layouts):
        yield replace(table, notes=[note for note in table.notes if note not in layouts[0].settings])
    records = [record for one in layouts for record in one.records]
    headings = meanings(column for one in layouts for column in one.main_columns)
    notes = [*stars_note(lineup, records), *setting_notes(lineup, records), *lineup.caveats]
    yield " ".join(["The findings are before costs.", headings, *notes])


def as_text(parts: Iterable[str | Table]) -> str:
    """Paragraphs and tables, with a blank line between them."""
    return "\n\n".join(filled(part) if isinstance(part, str) else to_text(part) for part in parts)


def without_repeated_notes(parts: Iterable[str | Table]) -> Iterator[str | Table]:
    """The same parts, with each long note under only the first table that has it."""
    said: set[str] = set()
    for part in parts:
        if isinstance(part, str):
            yield part
            continue
        yield replace(part, notes=[note for note in part.notes if note not in said])
        said.update(note for note in part.notes if len(note) > NOTE_WIDTH)
