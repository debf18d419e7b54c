"""Which assets the estimators forecast, which are covered from their own past, and which cannot be priced."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.api.dated import prepare_at
from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, SettingsError, first_few
from backtest.core.time.months import month_name
from backtest.data.panel import Panel
from backtest.data.store.eligibility import DELISTED
from backtest.data.store.rows import LONGEST_GAP
from backtest.engine.forecasts.windows import window_periods
from backtest.engine.job import Job
from backtest.engine.prepare.preparation import Prepared
from backtest.engine.settings import Execution, Settings
from backtest.strategies.numerics.completion import completed, is_well_known
from backtest.strategies.portfolio.one_factor import ENOUGH_PERIODS

_RISKLESS = 0.1  # of the median asset's SD. Shrinking such an asset toward stocks would multiply its risk.
_FEW_MISSING = 0.1  # of the window. Holidays and short halts leave less, and their completion moves no figure much.
_NEEDS_NO_ESTIMATE = "ew"

HALTED = "is not trading"
YOUNG = "has a short history"
RISKLESS = "has almost no risk"
COMPLETED = "has its history completed"


@dataclass(frozen=True)
class Coverage:
    """The universe, the holdings and the benchmark's assets on one date: J in all.

    Attributes:
        job: of the date, for its calendars and attributes.
        codes, names: (J,) in the store, sorted.
        periods: (n,) the window's, on the calendar of --frequency.
        own: (n, J) excess returns. They are NaN before an asset's listing and since its halt.
        completed: (n, J) the same with no NaN, as an estimator would get them.
        apart: (J,) why an asset is not shown to estimators, or "" if it is.
    """

    job: Job
    codes: Ints
    names: pd.Index
    periods: Ints
    own: Floats
    completed: Floats
    apart: pd.Series

    @property
    def is_modelled(self) -> Flags:
        return (self.apart == "").to_numpy()

    def notes(self, apart: pd.Series) -> pd.Series:
        """(J,) why a model sets each asset apart or, failing that, whether much of its history is made up."""
        is_completed = np.isnan(self.own).mean(axis=0) > _FEW_MISSING
        return apart.mask((apart == "") & is_completed, COMPLETED)


def universe_at(panel: Panel, settings: Settings, execution: Execution, date: str | None) -> Ints:
    """The codes that `weights` would choose among. If the user chose no universe, there may be none."""
    try:
        job = prepare_at(panel, _NEEDS_NO_ESTIMATE, settings, execution, date)[1].job
    except SettingsError:
        if settings.top or settings.random or settings.assets:
            raise
        return np.zeros(0, int)
    return job.universe.formations[0].held(settings.sizes[0])


def prepared_for(panel: Panel, codes: Ints, settings: Settings, execution: Execution, date: str | None) -> Prepared:
    """The data of exactly those sorted codes."""
    return prepare_at(panel, _NEEDS_NO_ESTIMATE, settings, execution, date, codes)[1]


def unpriced(panel: Panel, prepared: Prepared, codes: Ints) -> dict[str, str]:
    """By name, why each of those assets cannot be priced on the job's date."""
    job = prepared.job
    stop = job.universe.stops[0]
    rows = panel.rows(None, stop.month, np.isin(np.arange(len(panel.assets)), codes))
    has_return = ~np.isnan(rows["ret"])
    last_month = np.full(len(panel.assets), np.iinfo(np.int32).min)
    np.maximum.at(last_month, rows.asset[has_return], rows.time[has_return])
    is_delisted = np.isin(codes, rows.asset[rows["delisted"]]) | (prepared.loader.delisting_days[codes] <= stop.known)
    periods = _window(job)
    returns = job.run_returns.total.block(codes, periods.start, periods.stop)
    calendar = job.timing.of_run
    has_moved = np.count_nonzero(np.abs(returns) > 0, axis=0) > 0

    reasons = {}
    for column, code in enumerate(codes.tolist()):
        name = str(panel.assets[code])
        has_months = last_month[code] >= panel.first_month
        if is_delisted[column]:
            reasons[name] = DELISTED
        elif has_months and last_month[code] < stop.month - LONGEST_GAP:
            reasons[name] = f"has no returns after {month_name(last_month[code])}"
        elif not has_months and not has_moved[column]:
            reasons[name] = f"has no returns by {calendar.name(stop.day)}"
        elif not has_moved[column]:
            reasons[name] = f"has no {calendar.frequency} price change in the window"
    return reasons


def refuse(reasons: dict[str, str], whose: str) -> None:
    if reasons:
        named = first_few((f"{name} {why}" for name, why in reasons.items()), len(reasons), most=20)
        raise DataError(
            f"Some of {whose} cannot be priced: {named}. Import their returns with --append, choose another --date, "
            "or list what has become cash as 'cash'."
        )


def cover(prepared: Prepared, codes: Ints, universe: Ints) -> Coverage:
    """For sorted codes that can be priced. The universe's own assets go to estimators just as in `weights`."""
    job = prepared.job
    periods = _window(job)
    own = job.run_returns.excess.block(codes, periods.start, periods.stop)
    is_halted = prepared.loader.attendance.are_halted(codes, job.universe.stops[0])
    counts = np.isfinite(own).sum(axis=0)
    is_young = counts < min(ENOUGH_PERIODS, len(own))
    sd = pd.DataFrame(own).std().to_numpy()
    is_riskless = ~is_young & (sd < _RISKLESS * pd.Series(sd).median())
    reasons = np.select([is_halted, is_young, is_riskless], [HALTED, YOUNG, RISKLESS], "")
    reasons[np.isin(codes, universe)] = ""
    names = pd.Index(job.market.names[codes], dtype="str")
    if (reasons != "").all():
        raise DataError(
            f"No asset is trading and has {job.timing.of_run.count(min(ENOUGH_PERIODS, len(own)))} of returns, so no "
            "estimator can be used. Choose another --date, or a finer --frequency."
        )
    is_kept = is_well_known(own[:, reasons == ""])
    own = own[is_kept]
    kept = np.arange(periods.start, periods.stop)[is_kept]
    return Coverage(job, codes, names, kept, own, completed(own), pd.Series(reasons, names, object))


def _window(job: Job) -> range:
    return window_periods(job, job.universe.formations[0], job.settings.sizes[0], job.timing.window_spec)
