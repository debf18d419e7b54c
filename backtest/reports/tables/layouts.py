"""A comparison arranged as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import pandas as pd

from backtest.core.score_names import QLIKE
from backtest.engine.record.run_record import RunRecord, size_of
from backtest.reports.comparison.lineup import BASES, Lineup, load_lineup
from backtest.reports.comparison.measures.gaps import gaps_of
from backtest.reports.comparison.measures.performance import summary_columns
from backtest.reports.comparison.measures.risk_models import risk_model_rows
from backtest.reports.comparison.names import distinct_file_names, size_name
from backtest.reports.comparison.periods import Period
from backtest.reports.tables import columns as col
from backtest.reports.tables.cells import Row, Table
from backtest.reports.tables.columns import Column, Measures, by_size, cells_of, digits_of, listing, value_of
from backtest.reports.tables.notes import (
    basis_phrase,
    bootstrap_note,
    costs_phrase,
    setting_notes,
    stars_note,
    untested_notes,
)
from backtest.reports.tables.subjects.gaps import gap_table
from backtest.reports.tables.subjects.networks import networks_table
from backtest.reports.tables.subjects.risk_models import risk_model_table

_WIDEST_HEADER = 110  # characters of strategies side by side
_LEAST_COLUMN = 9  # characters of a number with its stars
_RISK_MODELS = "Forecasts of a given portfolio's risk"


@dataclass
class PeriodTables:
    """The tables of one period. `records` are its rows of a comparison, and `stem` ends the tables' names."""

    lineup: Lineup
    period: Period
    records: Sequence[Measures]
    stem: str

    @cached_property
    def _baseline(self) -> str:
        return self.lineup.entrants[self.lineup.baseline].name if self.lineup.baseline else ""

    @cached_property
    def settings(self) -> list[str]:
        """The notes that every table ends with."""
        return setting_notes(self.lineup, self.records) + self.lineup.caveats

    def _title(self, subject: str) -> str:
        return f"{subject}: {self.period.caption}"

    def _listing(
        self,
        kind: str,
        subject: str,
        columns: list[Column],
        notes: list[str],
        records: Sequence[Measures] | None = None,
    ) -> Table:
        records = self.records if records is None else records
        table = listing(f"{kind}-{self.stem}", self._title(subject), columns, records, self.lineup)
        table.notes = [note for note in (*table.notes, *notes, *self.settings) if note]
        return table

    @property
    def _assets_held(self) -> list[Column]:
        """A column of J, where the notes cannot give one range for every row."""
        for group in by_size(self.records).values():
            if len({col.assets_held([record]) for record in group} - {""}) > 1:
                return [col.ASSETS_HELD]
        return []

    @property
    def _test_notes(self) -> list[str]:
        return stars_note(self.lineup, self.records) + untested_notes(self.records)

    def performance(self, more: Sequence[Column] = ()) -> Table:
        """The layout of the paper's Tables 13 and 14, or a row for each strategy where they do not fit across."""
        before = "Without transaction costs"
        after = f"With {costs_phrase(self.lineup).replace('costs', 'transaction costs')}"
        columns = [*col.performance_columns("", before), col.turnover_column(before), col.monthly_sd_column(before)]
        columns += [*col.performance_columns("_net", after), *more]
        columns = col.with_values(columns, self.records)
        table = self._listing("performance", "Out-of-sample results", self._assets_held + columns, self._test_notes)
        names = [self.lineup.name(label) for label in self.lineup.entrants]
        width = sum(max(len(name) + 2, _LEAST_COLUMN) for name in names)
        if not self.lineup.are_alike or self._assets_held or width > _WIDEST_HEADER:
            return table
        return replace(table, header=["Model", *names], rows=self._rows_across(columns), groups=[])

    def _rows_across(self, columns: list[Column]) -> list[Row]:
        """A row for each of the columns, with the strategies side by side."""
        rows: list[Row] = []
        for heading, measures in groupby(columns, key=lambda column: column.group):
            digits = {one: digits_of(one, self.records, self.lineup.options.digits) for one in measures}
            rows.append(heading)
            for top, group in by_size(self.records).items():
                present = {record["strategy"]: record for record in group}
                everyone = [present.get(label, {"strategy": label}) for label in self.lineup.entrants]
                rows.append(size_name(top))
                rows += [[one.heading, *cells_of(one, everyone, self.lineup, digits[one])] for one in digits]
        return rows

    @property
    def main_columns(self) -> list[Column]:
        """What `compare` prints: the performance, the test behind the finding, and any other costs or scores."""
        before = "Before costs"
        columns = [*self._assets_held, *col.performance_columns("", before), col.turnover_column(before)]
        columns += [col.monthly_sd_column(before), col.confidence_set_column("MCS", "", before)]
        columns += [*col.performance_columns("_net", "After costs"), *self._other_costs, *col.SCORES_IN_BRIEF]
        return col.with_values(columns, self.records)

    def results(self, basis: str) -> Table:
        """Performance and risk on one basis, as the page shows them."""
        suffix = BASES[basis]
        columns = [*self._assets_held, *col.performance_columns(suffix), col.turnover_column()]
        columns += [col.drawdown_column("Drawdown", suffix), col.PREDICTED_SD]
        if basis == "gross":
            columns.append(col.monthly_sd_column())
        notes = ["PT, predicted SD and weights do not depend on costs.", *self._test_notes]
        return self._listing("results", f"Results {basis_phrase(self.lineup, basis)}", columns + col.HOLDINGS, notes)

    def risk(self) -> Table:
        drawdowns = [col.drawdown_column(basis.title(), suffix, "Drawdown") for basis, suffix in BASES.items()]
        sds = [replace(col.PREDICTED_SD, heading="Predicted", group="SD"), Column("Realised", "sd", group="SD")]
        columns = [*self._assets_held, *drawdowns, *col.HOLDINGS, *sds, *self._other_costs]
        return self._listing("risk", "Risk and holdings", columns, [])

    @property
    def _other_costs(self) -> list[Column]:
        keys = [key for key in self.records[0] if key.startswith("sr_net_")]
        meaning = "SR at a cost: the net Sharpe ratio of the same trades at that cost."
        levels = [key.removeprefix("sr_net_").removesuffix("bps") for key in keys]
        return [
            Column(f"{bp} bp", key, meaning, "SR at a cost", digits=3) for bp, key in zip(levels, keys, strict=True)
        ]

    def significance(self, basis: str | None = None) -> Table:
        """On one basis, or by default before costs with the test of net Sharpe ratios beside them."""
        suffix = BASES[basis or "gross"]
        columns = []
        if self._baseline:
            columns += col.equality_columns(f"p_sd{suffix}", "Equal SD", self._baseline)
            columns += col.sharpe_test_columns(suffix, "Equal SR", self._baseline)
            if basis is None:
                columns += col.sharpe_test_columns("_net", "Equal net SR", self._baseline)
        columns += [col.confidence_set_column("MCS", suffix), col.break_even_column(self._baseline)]
        subject = f"Significance {basis_phrase(self.lineup, basis)}" if basis else "Significance"
        columns += self._other_costs if basis else []
        notes = bootstrap_note(self.lineup.options, self.records) + untested_notes(self.records)
        return self._listing("significance", subject, columns, notes)

    def why(self, basis: str) -> list[Table]:
        """One table, or none where no strategy has a rival."""
        gaps = {size_name(top): gaps_of(self.lineup, top, self.period, basis) for top in by_size(self.records)}
        title = self._title(f"Why a strategy wins, {basis_phrase(self.lineup, basis)}")
        table = gap_table(f"why-{self.stem}", title, self.lineup, gaps)
        table.notes += self.settings
        return [table] if table.rows else []

    def risk_models(self) -> list[Table]:
        """One table, or none where no portfolio was given."""
        sizes = by_size(self.records)
        rows = [row for row in risk_model_rows(self.lineup, self.period) if row["top"] is None or row["top"] in sizes]
        if not rows:
            return []
        table = risk_model_table(f"risk-models-{self.stem}", self._title(_RISK_MODELS), self.lineup, {"": rows})
        table.notes += self.settings
        return [table]

    def benchmark(self, basis: str) -> Table:
        columns = col.benchmark_columns(BASES[basis], self._baseline, self.lineup.factor_names)
        records = [record for record in self.records if not self.lineup.entrants[record["strategy"]].is_factor]
        known = value_of(records[0], "alpha_months")
        months = records[0]["months"]
        notes = [f"The factors are known in {known:.0f} of these {months} months."] if known < months else []
        if not self.lineup.factor_names and self.lineup.frequency != "monthly":
            notes.append(f"No alpha: the run has no {self.lineup.frequency} factors.")
        return self._listing("benchmark", f"Benchmarks {basis_phrase(self.lineup, basis)}", columns, notes, records)

    def scores(self) -> Table:
        scored = [record for record in self.records if record.get("score_baseline") in self.lineup.entrants]
        references = dict.fromkeys(record["score_baseline"] for record in scored)
        names = ", or ".join(self.lineup.entrants[label].name for label in references)
        is_tested = any(col.has_value(record, f"p_{QLIKE}") for record in scored)
        notes = [f"Losses are tested against those of {names}."] if is_tested else []
        return self._listing("scores", "Forecast scores", col.score_columns(scored), notes, scored)

    def exposures(self) -> Iterator[Table]:
        for held in self.lineup.details.attributes:
            records = [record for record in self.records if (record["top"], record["strategy"]) in held.tables]
            digits = 3 if len(held.groups) > 1 else None
            columns = [
                Column(*names, held.meaning, digits=digits) for names in zip(held.groups, held.keys, strict=True)
            ]
            yield self._listing(f"exposure-{held.stem}", f"Mean exposure by {held.attribute}", columns, [], records)

    def for_print(self) -> list[Table]:
        """Those that a report saves as files."""
        benchmarks = [self.benchmark("gross"), replace(self.benchmark("net"), name=f"net-benchmark-{self.stem}")]
        optional = filter(has_columns, [*benchmarks, self.scores(), *self.exposures()])
        return [self.performance(), self.risk(), self.significance(), *optional]


def has_columns(table: Table) -> bool:
    """Whether it has more than the names of its rows."""
    return len(table.header) > 1


def by_period(lineup: Lineup, periods: list[Period], comparison: pd.DataFrame) -> list[PeriodTables]:
    """The tables of each period, from what `compare_lineup` gave for them."""
    records: list[Measures] = [
        {str(key): value for key, value in row.items()} | {"top": size_of(row["top"])}
        for row in comparison.to_dict("records")
    ]
    stems = distinct_file_names([period.name for period in periods])
    return [
        PeriodTables(lineup, period, [record for record in records if record["period"] == period.name], stem)
        for period, stem in zip(periods, stems, strict=True)
    ]


def all_tables(lineup: Lineup, layouts: list[PeriodTables]) -> list[Table]:
    """Those of each period, and then those that cover every period."""
    tables = [table for one in layouts for table in one.for_print()]
    tables += _why_in_every_period(lineup, layouts)
    tables += risk_models_in_every_period(lineup, layouts)
    if len(lineup.details.fits):
        tables.append(networks_table(lineup))
    return tables


def _why_in_every_period(lineup: Lineup, layouts: list[PeriodTables]) -> list[Table]:
    gaps = {
        f"{one.period.caption}, {size_name(top)}": gaps_of(lineup, top, one.period, "gross")
        for one in layouts
        for top in lineup.by_size
    }
    table = gap_table("why", "Why a strategy wins, before costs", lineup, gaps)
    table.notes += layouts[0].settings
    return [table] if table.rows else []


def risk_models_in_every_period(lineup: Lineup, layouts: list[PeriodTables]) -> list[Table]:
    """One table, or none where no portfolio was given."""
    rows = {one.period.caption: risk_model_rows(lineup, one.period) for one in layouts}
    if not any(rows.values()):
        return []
    table = risk_model_table("risk-models", _RISK_MODELS, lineup, rows)
    table.notes += layouts[0].settings
    return [table]


def run_tables(result: RunRecord) -> list[Table]:
    """What `backtest run` prints and a notebook shows: the paper's table, and any forecasts of a portfolio's risk."""
    lineup = load_lineup(result, returns_only=result.risk_forecasts.empty)
    records: list[Measures] = [
        {"strategy": label, "top": top} | summary_columns(lineup, top, label, lineup.whole)
        for top, group in lineup.by_size.items()
        for label in group
    ]
    tables = PeriodTables(lineup, lineup.whole, records, "all")
    return [tables.performance(col.SCORES_IN_BRIEF), *tables.risk_models()]
