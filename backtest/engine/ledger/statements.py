"""An account over weeks or months, and a strategy's scores beside it."""

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.score_names import STANDARDISED, STANDARDISED_EW
from backtest.core.time.calendar import Calendar
from backtest.core.time.compounding import compound
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.forecasts.scores import LOSSES, later_excess
from backtest.engine.forecasts.windows import later_periods
from backtest.engine.job import Job
from backtest.engine.ledger.accounting import Columns

_AT_THE_START = ("gross_exposure", "max_weight", "min_weight", "effective_assets", "assets")


class Periods:
    """The periods of a calendar that a run covers, and which of the ledger's periods make up each.

    Attributes:
        of_ledger: for each of the run's ledger periods, the number of the calendar's period that it falls in.
        numbers, starts, dates: for each covered period, its number, its first ledger period in the run, and its date.
    """

    def __init__(self, job: Job, calendar: Calendar) -> None:
        stops = job.universe.stops
        days = job.timing.of_ledger.ends[stops[0].elapsed : stops[-1].elapsed]
        self.per_year = calendar.per_year
        self.of_ledger = calendar.periods_of(days)
        self.numbers, self.starts = np.unique(self.of_ledger, return_index=True)
        last_days = days[np.append(self.starts[1:], len(days)) - 1]
        self.dates: Ints = calendar.dates[self.numbers] if calendar.frequency == "monthly" else last_days


def over_periods(columns: Columns, periods: Periods, ledger_per_year: float) -> Columns:
    """The same portfolio over longer periods. Its shape is that at the start of each."""
    starts = periods.starts
    if len(starts) == len(columns["rf"]):
        return dict(columns)
    rf = compound(columns["rf"], starts)
    total = compound(columns["gross"] + columns["rf"], starts)
    net_total = compound(columns["net"] + columns["rf"], starts)
    lengths = np.diff(starts, append=len(columns["rf"]))
    turnover = np.add.reduceat(columns["turnover"], starts)
    mean_variance = np.add.reduceat(columns["predicted_variance"], starts) / lengths
    return {
        "gross": total - rf,
        "net": net_total - rf,
        "turnover": turnover,
        "rf": rf,
        "cost_base": (1 + total) * turnover,
        "borrow_cost": np.add.reduceat(columns["borrow_cost"], starts),
        "predicted_variance": mean_variance * ledger_per_year / periods.per_year,
        **{name: columns[name][starts] for name in _AT_THE_START},
    }


def score_columns(job: Job, decisions: list[Decision], top: int | None, periods: Periods) -> Columns:
    """For each period of the run, under the latest forecast made before it began. NaN without a covariance.

    `decisions` has one for each trade, or none at all.
    """
    table = np.full((len(periods.numbers), len(LOSSES) + 1), np.nan)
    for formation, decision in zip(job.universe.formations, decisions, strict=False):
        if "losses" in decision.details:
            later = later_periods(job, formation, job.timing.window_spec.frequency)
            predicted_sd = np.sqrt(decision.variance / periods.per_year)
            standardised = later_excess(job, formation, top) @ decision.weights / predicted_sd
            rows = periods.numbers.searchsorted(later)
            table[rows] = np.column_stack([decision.details["losses"], standardised])
    return dict(zip((*LOSSES, STANDARDISED), table.T, strict=True))


def scores_by_month(scores: Columns, months: Ints) -> Columns:
    """Mean losses, and standardised returns summed to unit variance. `months` has each period's."""
    starts = np.unique(months, return_index=True)[1]
    by_month: Columns = {}
    for name, values in scores.items():
        counts = np.add.reduceat(np.isfinite(values), starts, dtype=float)
        divisor = np.sqrt(counts) if name in (STANDARDISED, STANDARDISED_EW) else counts
        by_month[name] = np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts > 0, divisor, np.nan)
    return by_month
