"""The files that `risk` writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from backtest.api.dated import with_row_names
from backtest.core.errors import SettingsError
from backtest.core.output.folders import output_file, refuse_existing
from backtest.core.output.spreadsheets import save_csv

_REPORT_FORMATS = (".pdf", ".html", ".png", ".svg")
_Name = str | Path | None


@dataclass(frozen=True)
class RiskFiles:
    out: _Name
    covariance: _Name
    breakdown: _Name
    report: _Name
    overwrite: bool
    inputs: list[Path]

    @classmethod
    def checked(
        cls, out: _Name, covariance: _Name, breakdown: _Name, report: _Name, overwrite: bool, inputs: list[Path]
    ) -> Self:
        """Refuses at once what could not be written at the end."""
        if report and Path(report).suffix.lower() not in _REPORT_FORMATS:
            raise SettingsError(f"--report needs a name that ends in one of {', '.join(_REPORT_FORMATS)}.")
        paths = [Path(name) for name in (out, covariance, breakdown, report) if name]
        if len({path.resolve() for path in paths}) < len(paths):
            raise SettingsError("Two of --out, --covariance, --breakdown and --report name the same file.")
        for path in paths:
            refuse_existing(path, overwrite, inputs)
        return cls(out, covariance, breakdown, report, overwrite, inputs)

    def write(self, table: pd.DataFrame, matrix: pd.DataFrame) -> None:
        if self.out:
            save_csv(table, self.out, self.overwrite, self.inputs)
        if self.covariance:
            save_csv(with_row_names(matrix), self.covariance, self.overwrite, self.inputs)
        if self.breakdown:
            rows = pd.DataFrame(_figures(table.attrs), columns=["strategy", "by", "name", "measure", "value"])
            rows.insert(0, "date", table["date"].iloc[0])
            save_csv(rows, self.breakdown, self.overwrite, self.inputs)
        if self.report:
            from backtest.api.risk.page import save_page

            with output_file(self.report, self.overwrite, self.inputs) as file:
                save_page(table, file)


def _figures(attrs: Mapping[Any, Any]) -> Iterator[tuple[str, str, str, str, float]]:
    """Each number of the `attrs` on a row of its own. Factors and crises are the same for every strategy."""
    for label, measures in attrs["models"].items():
        yield from ((label, "portfolio", "", name, value) for name, value in measures.items() if name != "groups")
        for attribute, groups in measures["groups"].items():
            for group, sums in groups.items():
                yield from ((label, attribute, group, name, value) for name, value in sums.items())
    for by, section in (("factor", attrs["factors"]), ("crisis", attrs["crises"])):
        for row, figures in section.items():
            yield from (("", by, row, name, value) for name, value in figures.items() if isinstance(value, float))
