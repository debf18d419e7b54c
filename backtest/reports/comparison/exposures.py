"""What portfolios held, by sector or any other attribute."""

from dataclasses import dataclass

import pandas as pd

from backtest.core.arrays import Flags
from backtest.engine.record.run_record import size_of
from backtest.reports.comparison.names import distinct_file_names

MOST_GROUPS = 12  # in a table or figure


@dataclass(frozen=True)
class Exposures:
    """To one attribute.

    Attributes:
        stem: for file names.
        tables: by size and strategy, with a column for each group. The index is the row of each portfolio's first
            return. A numeric attribute has one column, under its own name.
    """

    attribute: str
    stem: str
    groups: list[str]
    meaning: str
    tables: dict[tuple[int | None, str], pd.DataFrame]

    @property
    def keys(self) -> list[str]:
        """The groups' columns in a comparison."""
        is_numeric = self.groups == [self.attribute]
        return [f"exposure_{self.attribute}{'' if is_numeric else f'_{group}'}" for group in self.groups]

    def means(self, top: int | None, label: str, inside: Flags) -> dict[str, float]:
        """Over the portfolios that first earn on the flagged rows."""
        table = self.tables.get((top, label))
        if table is None or not inside[table.index].any():
            return {}
        return dict(zip(self.keys, table.to_numpy()[inside[table.index]].mean(axis=0), strict=True))


def by_attribute(exposures: pd.DataFrame) -> list[Exposures]:
    if exposures.empty:
        return []
    parts = {str(attribute): rows for attribute, rows in exposures.groupby("attribute", sort=False)}
    return list(map(_widened, parts, distinct_file_names(list(parts)), parts.values()))


def _widened(attribute: str, stem: str, rows: pd.DataFrame) -> Exposures:
    # A group that a portfolio does not hold has no row, and an exposure of zero.
    wide = rows.set_index(["top", "strategy", "row", "date", "group"])["exposure"].unstack(fill_value=0.0)
    meaning = f"Exposure: the summed weight of the assets in each group of {attribute}."
    if list(wide) == [""]:
        wide = wide.set_axis([attribute], axis="columns")
        meaning = f"Exposure: the sum of each weight times the asset's {attribute}."
    elif wide.shape[1] > MOST_GROUPS:
        meaning += (
            f" These are the {MOST_GROUPS} largest of {wide.shape[1]} groups, and the run's exposures.parquet has all."
        )
    wide = wide[wide.abs().mean().nlargest(MOST_GROUPS).index].rename(columns=str)
    tables = {
        (size_of(top), str(label)): table.droplevel(["top", "strategy", "date"])
        for (top, label), table in wide.groupby(level=["top", "strategy"], dropna=False)
    }
    return Exposures(attribute, stem, list(wide), meaning, tables)
