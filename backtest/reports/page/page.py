"""index.html: one file that works offline."""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.measures import BASES
from backtest.reports.comparison.names import file_name, listed, size_name
from backtest.reports.page.findings import finding
from backtest.reports.page.plots import page_figures, size_key
from backtest.reports.tables.cells import Table
from backtest.reports.tables.columns import Measures, by_size
from backtest.reports.tables.formats import to_csv, to_latex, to_markdown
from backtest.reports.tables.layouts import PeriodTables, has_columns
from backtest.reports.tables.markup import grid_html
from backtest.reports.tables.networks import networks_table
from backtest.reports.tables.notes import costs_phrase

_FREE_OF_COSTS = "This table is the same before and after costs."
_WHOLE_RUN = "This table covers the whole run and every size, whatever the switches say."


def write_page(lineup: Lineup, layouts: list[PeriodTables], path: Path) -> None:
    from plotly.offline import get_plotlyjs

    findings: list[dict[str, Any]] = []
    tables: list[dict[str, Any]] = []
    for layout in layouts:
        for top, records in by_size(layout.records).items():
            shown = {"size": size_key(top), "period": layout.period.name}
            for basis in BASES:
                text = finding(lineup, records, basis, layout.period.caption(lineup.months))
                findings.append({"shown": shown | {"basis": basis}, "text": text})
            tables += _tables(replace(layout, records=records), top, shown)
    if len(lineup.fits):
        tables.append(_entry(networks_table(lineup), {}, lineup.caveats, _WHOLE_RUN))

    web = files(__package__) / "web"
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string((web / "page.html").read_text("utf-8")).render(
        lineup=lineup,
        title=_title(lineup),
        sizes={size_key(top): size_name(top) for top in lineup.by_size},
        periods={one.period.name: one.period.caption(lineup.months) for one in layouts},
        costs=costs_phrase(lineup),
        findings=findings,
        tables=tables,
        data=page_figures(lineup, [one.period for one in layouts])
        | {"downloads": _packed([one["files"] for one in tables])},
        style=(web / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *((web / name).read_text("utf-8") for name in ("plots.js", "page.js"))],
    )
    path.write_text(page, "utf-8")


def _packed(content: Any) -> str:
    """Every view of every table in three formats is megabytes of repetitive text."""
    return base64.b64encode(gzip.compress(json.dumps(content).encode(), compresslevel=6, mtime=0)).decode()


def _title(lineup: Lineup) -> str:
    strategies = lineup.strategies
    sizes = list(lineup.by_size)
    objectives = {one.terms["objective"] for one in strategies}
    subject = objectives.pop().capitalize() if len(objectives) == 1 else "Portfolios"
    who = strategies[0].name if len(strategies) == 1 else f"{len(strategies)} strategies"
    assets = listed([f"{top:,}" if top else "all eligible" for top in sizes])
    return f"{subject} of {assets} assets: {who} on {lineup.frequency} returns, {lineup.dates}"


def _tables(layout: PeriodTables, top: int | None, shown: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Of one period and size. The notes that they all share are shown under the first."""
    size = file_name(size_name(top))
    for basis, suffix in BASES.items():
        ranked = replace(layout, records=_ranked(layout, f"sd{suffix}"))
        tables = [ranked.results(basis), ranked.significance(basis), ranked.benchmark(basis)]
        for table in filter(has_columns, tables):
            unsaid = layout.lineup.caveats if table is tables[0] else layout.settings
            yield _entry(replace(table, name=f"{table.name}-{size}-{basis}"), shown | {"basis": basis}, unsaid)
    for table in filter(has_columns, [layout.scores(), *layout.exposures()]):
        yield _entry(replace(table, name=f"{table.name}-{size}"), shown, layout.settings, _FREE_OF_COSTS)


def _ranked(layout: PeriodTables, key: str) -> list[Measures]:
    """Lowest first within each group of like terms, and then any factor."""
    records = {record["strategy"]: record for record in layout.records}
    order = [
        label for peers in layout.lineup.peers(records) for label in sorted(peers, key=lambda one: records[one][key])
    ]
    return [records[label] for label in dict.fromkeys([*order, *records])]


def _entry(table: Table, shown: dict[str, str], unsaid: list[str], scope: str = "") -> dict[str, Any]:
    """`shown` holds the switches that it follows. Downloads keep the `unsaid` notes."""
    spellings = {"tex": to_latex, "csv": to_csv, "md": to_markdown}
    sizes = [row for row in table.rows if isinstance(row, str)]
    return {
        "shown": shown,
        "title": ", ".join([table.title, *sizes]),
        "html": grid_html(replace(table, rows=[row for row in table.rows if not isinstance(row, str)])),
        "scope": scope,
        "notes": [note for note in table.notes if note not in unsaid],
        "files": {"name": table.name} | {suffix: spell(table) for suffix, spell in spellings.items()},
    }
