"""A finished Monte Carlo study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.simulation.draws import PROPERTIES, Cell
from backtest.simulation.scoring import SCORES

CELL = list(Cell._fields)


@dataclass(repr=False)
class Simulation:
    """What `simulate` returns.

    Attributes:
        replications: one row per cell, replication and strategy.
        draws: one row per cell and replication, with the properties of the true covariances.
        failures: a message for each strategy and cell that failed, and so is not in the tables.
    """

    replications: pd.DataFrame
    draws: pd.DataFrame
    failures: list[str]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per cell and strategy: each score's mean, `_se` and `_median`, and a rank on the GMV ratio."""
        groups = self.replications.groupby([*CELL, "strategy"], sort=False)
        table = _mean_and_error(groups[list(SCORES)]).join(groups[list(SCORES)].median().add_suffix("_median"))
        table = table[[f"{name}{kind}" for name in SCORES for kind in ("", "_se", "_median")]]
        table.insert(0, "reps", groups.size())
        table.insert(1, "rank", table.groupby(CELL)["gmv_ratio_median"].rank(method="min").astype(int))
        zero = self.draws.groupby(CELL)["zero_matrix_error"].agg(
            zero_matrix_error="mean", zero_matrix_error_median="median"
        )
        return table.reset_index().join(zero, on=CELL)

    @cached_property
    def designs(self) -> pd.DataFrame:
        """Tables 1 to 3, for the paper's designs. These do not depend on n, so all its values are pooled."""
        groups = of_the_paper(self.draws).groupby(["design", "assets", "factors"])
        table = _mean_and_error(groups[list(PROPERTIES)])
        table["signal_to_noise"] = table["signal"] / table["noise"]
        relative = np.hypot(table["signal_se"] / table["signal"], table["noise_se"] / table["noise"])
        return table.assign(signal_to_noise_se=table["signal_to_noise"] * relative, draws=groups.size()).reset_index()

    def __repr__(self) -> str:
        columns = [
            *CELL,
            "strategy",
            "rank",
            "gmv_ratio_median",
            "function_error",
            "covariance_error",
            "precision_error_median",
        ]
        return self.summary[columns].dropna(axis=1, how="all").to_string(index=False, float_format="{:.4g}".format)


def of_the_paper(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that are about the paper's designs."""
    return table[table["design"].astype(str).str.isdecimal()]


def _mean_and_error(groups: "pd.api.typing.DataFrameGroupBy") -> pd.DataFrame:
    return groups.mean().join(groups.sem().add_suffix("_se"))
