"""index.html: one file that works offline."""

import base64
import gzip
import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from backtest.reports.comparison.lineup import BASES, Lineup
from backtest.reports.comparison.names import file_name, listed, size_name
from backtest.reports.page.files import files_by_question
from backtest.reports.page.plots import page_figures, size_key
from backtest.reports.tables.cells import Table
from backtest.reports.tables.columns import Measures, by_size
from backtest.reports.tables.findings import finding
from backtest.reports.tables.formats import TEXT_FORMATS
from backtest.reports.tables.layouts import PeriodTables, has_columns
from backtest.reports.tables.markup import grid_html
from backtest.reports.tables.subjects.networks import networks_table

_FREE_OF_COSTS = "This table is the same before and after costs."
_WHOLE_RUN = "This table covers the whole run and every size, whatever the switches say."
_SCRIPTS = ("plots.js", "address.js", "figures.js", "downloads.js", "page.js")  # each uses those before it
Switches = dict[str, str]  # the values at which something is shown


class _Part(NamedTuple):
    """A place on the page, which holds one kind of table at every setting of the switches."""

    anchor: str
    link: str
    is_before_figures: bool = True


def write_page(
    lineup: Lineup, layouts: list[PeriodTables], other_files: list[str], command: str | None, path: Path
) -> None:
    """`other_files` are those of the report, by their paths from the page. `command` made the report."""
    from plotly.offline import get_plotlyjs

    findings: list[dict[str, Any]] = []
    tables: list[dict[str, Any]] = []
    for layout in layouts:
        for top, records in by_size(layout.records).items():
            shown = {"size": size_key(top), "period": layout.period.name}
            for basis in BASES:
                text = finding(lineup, records, basis, layout.period)
                findings.append({"shown": shown | {"basis": basis}, "text": text})
            tables += _tables(replace(layout, records=records), top, shown)
    if len(lineup.details.fits):
        part = _Part("networks", "Networks", is_before_figures=False)
        tables.append(_entry(part, networks_table(lineup), {}, lineup.caveats, _WHOLE_RUN))
    figures = page_figures(lineup, [one.period for one in layouts])

    web = files(__package__) / "web"
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string((web / "page.html").read_text("utf-8")).render(
        lineup=lineup,
        title=_title(lineup),
        sizes={size_key(top): size_name(top) for top in lineup.by_size},
        periods={one.period.name: one.period.brief.splitlines()[0] for one in layouts},
        findings=findings,
        parts=list(dict.fromkeys(table["part"] for table in tables)),
        tables=tables,
        files=files_by_question(other_files),
        command=command,
        data=figures | {"downloads": _packed([one["files"] for one in tables])},
        style=(web / "page.css").read_text("utf-8"),
        scripts=[get_plotlyjs(), *((web / name).read_text("utf-8") for name in _SCRIPTS)],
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
    return f"{subject} of {assets} assets: {who} on {lineup.frequency} returns, {lineup.whole.dates}"


def _tables(layout: PeriodTables, top: int | None, shown: Switches) -> Iterator[dict[str, Any]]:
    """Of one period and size. The notes that they all share are shown under the first."""
    size = file_name(size_name(top))
    for basis, suffix in BASES.items():
        ranked = replace(layout, records=_ranked(layout, f"sd{suffix}"))
        by_basis = [
            (_Part("results", "Results"), ranked.results(basis)),
            (_Part("significance", "Significance"), ranked.significance(basis)),
            *((_Part("why", "Why it wins"), table) for table in layout.why(basis)),
            (_Part("benchmarks", "Benchmarks"), ranked.benchmark(basis)),
        ]
        for part, table in by_basis:
            if has_columns(table) or part.anchor == "significance":
                unsaid = layout.lineup.caveats if part.anchor == "results" else layout.settings
                named = replace(table, name=f"{table.name}-{size}-{basis}")
                yield _entry(part, named, shown | {"basis": basis}, unsaid)
    free_of_costs = [(_Part("scores", "Forecast scores"), layout.scores())]
    free_of_costs += [(_Part("risk-models", "Risk of given portfolios"), table) for table in layout.risk_models()]
    for held, table in zip(layout.lineup.details.attributes, layout.exposures(), strict=True):
        part = _Part(f"exposure-{held.stem}", f"Exposure by {held.attribute}", is_before_figures=False)
        free_of_costs.append((part, table))
    for part, table in free_of_costs:
        if has_columns(table):
            yield _entry(part, replace(table, name=f"{table.name}-{size}"), shown, layout.settings, _FREE_OF_COSTS)


def _ranked(layout: PeriodTables, key: str) -> list[Measures]:
    """Lowest first within each group of like terms, and then any factor."""
    records = {record["strategy"]: record for record in layout.records}
    order = []
    for peers in layout.lineup.peers(records):
        order += sorted(peers, key=lambda label: records[label][key])
    return [records[label] for label in dict.fromkeys([*order, *records])]


def _entry(part: _Part, table: Table, shown: Switches, unsaid: list[str], scope: str = "") -> dict[str, Any]:
    """Downloads keep the `unsaid` notes. A table's only heading joins its title."""
    headings = [row for row in table.rows if isinstance(row, str)]
    in_title = headings if len(headings) == 1 else []
    return {
        "part": part,
        "shown": shown,
        "title": ", ".join([table.title, *in_title]),
        "html": grid_html(replace(table, rows=[row for row in table.rows if row not in in_title])),
        "scope": scope,
        "notes": [note for note in table.notes if note not in unsaid],
        "files": {"name": table.name} | {suffix: spell(table) for suffix, spell in TEXT_FORMATS.items()},
    }
