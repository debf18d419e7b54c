"""Refuse a run that the store's days or factors do not cover."""

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.calendar import DAYS_A_WEEK, LONGEST_CLOSURE, ORDINARY_CLOSURE, Calendar, month_of_day
from backtest.core.time.compounding import MONTH_ROUNDING, compound, run_starts
from backtest.core.time.months import day_name, last_day, month_name, month_of
from backtest.data.panel import Panel
from backtest.data.store.rows import Rows, look_up, row_keys
from backtest.engine.forecasts.windows import window_periods
from backtest.engine.job import Job
from backtest.engine.market.schedule import Bounds, last_whole_month
from backtest.engine.market.timing import Timing, reads_within_months
from backtest.strategies.strategy import Strategy


def check_finer_data(panel: Panel, timing: Timing, strategies: list[Strategy], bounds: Bounds) -> list[str]:
    """Refuse days or weeks that stop, for a while or for good. A closed market is no stop, and gets a note."""
    readers = [one.label for one in strategies if reads_within_months(one)]
    if panel.finest == "monthly" or (timing.ledger == "monthly" and not readers):
        return []
    asker = readers[0] if timing.ledger == "monthly" else "This backtest"
    calendar = timing.calendars[panel.finest]
    begun = max(calendar.ended_by(int(last_day(bounds.first))) - 1, 0)
    days = calendar.ends[begun : calendar.ended_by(int(last_day(bounds.last))) + 1]
    ordinary = ORDINARY_CLOSURE + (DAYS_A_WEEK if calendar.frequency == "weekly" else 0)
    notes = []
    for at in np.flatnonzero(np.diff(days) > ordinary).tolist():
        closed = int(days[at])
        reopened = int(days[at + 1])
        if reopened == days[-1] and last_whole_month(calendar, closed) >= bounds.last:
            continue  # it begins after the run's last month
        whole_months = month_of_day(reopened) - month_of_day(closed) - 1
        if whole_months > LONGEST_CLOSURE or _months_moved(panel, closed, reopened):
            raise _stops(asker, calendar, closed)
        notes.append(
            f"Nothing traded between {day_name(closed)} and {day_name(reopened)}, which is read as a closed market. "
            "If it was open, import those days."
        )
    if last_whole_month(calendar) < bounds.last:
        raise _stops(asker, calendar, int(calendar.ends[-1]))
    return notes


def notes_on_closed_months(months: Ints) -> list[str]:
    """For a run that keeps its accounts in months."""
    if not len(months):
        return []
    return [
        f"No price moved in {first_few(map(month_name, months), len(months))}, which is read as a closed market: "
        "nothing is earned or traded then. If it was open, import those returns."
    ]


def _months_moved(panel: Panel, closed: int, reopened: int) -> bool:
    """Whether, in a month of the gap, most monthly returns hold more than their days do."""
    months = month_of_day(closed + 1), month_of_day(reopened - 1)
    monthly = panel.rows(*months)
    monthly = monthly.take(~np.isnan(monthly["ret"]))
    fine = panel.fine_rows(*months)
    by_day = np.zeros(len(monthly))
    if len(fine):
        starts = run_starts(row_keys(fine.asset, month_of(fine.time)))
        returns = compound(fine["ret"].astype(float), starts)
        compounded = Rows(fine.names, fine.asset[starts], month_of(fine.time[starts]), {"ret": returns})
        by_day = np.nan_to_num(look_up(monthly, compounded, "ret"))
    differs = np.abs(monthly["ret"] - by_day) > MONTH_ROUNDING
    return any(differs[monthly.time == month].mean() > 0.5 for month in np.unique(monthly.time))


def _stops(asker: str, calendar: Calendar, day: int) -> DataError:
    return DataError(
        f"{asker} needs {calendar.frequency} returns, and they stop after {day_name(day)}. Import the later ones, "
        f"or end at {month_name(last_whole_month(calendar, day))} with --end (--date for weights)."
    )


def check_factors(job: Job) -> None:
    """Refuse a job whose windows or accounts need a factor or RF where there is none."""
    formations = job.universe.formations
    last = job.universe.stops[-1]
    smallest = job.settings.sizes[0]
    for window_spec in dict.fromkeys([*job.timing.window_specs, job.timing.window_spec]):
        returns = job.market.returns[window_spec.frequency]
        early = formations if window_spec.expands else formations[:1]
        start = min(window_periods(job, one, smallest, window_spec).start for one in early)
        stop = last.periods_over(returns.calendar)
        returns.check_known(start, stop, with_factors=window_spec in job.timing.window_specs)
    if "beta" in job.rule.needs and "beta" not in job.market.attributes.names:
        start = window_periods(job, formations[0], smallest, job.timing.window_spec).start
        job.run_returns.check_index(start, formations[-1].stop.periods_over(job.timing.of_run))
    ledger = job.market.returns[job.timing.ledger]
    ledger.check_known(formations[0].stop.elapsed, last.elapsed, with_factors=False)
