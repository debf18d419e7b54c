"""The calendars of a backtest: what each estimator sees, and what the ledger counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from backtest.core.errors import SettingsError
from backtest.core.time.calendar import Calendar
from backtest.core.time.spans import DEFAULT_WINDOWS, Frequency, Span
from backtest.data.store.attributes import ALWAYS
from backtest.engine.settings import Settings, check_unit
from backtest.strategies.strategy import Strategy

if TYPE_CHECKING:  # workers load this module, and need no pandas
    from backtest.data.panel import Panel

LEAST_PERIODS = 3  # in a window: a mean and a variance use up two
_REMEDIES = {
    "monthly": "Its weeks do not add up to calendar months: use --frequency weekly",
    "weekly": "Import weekly or daily returns",
    "daily": "Import daily returns, alone or with --daily",
}


@dataclass(frozen=True)
class WindowSpec:
    """How an estimator looks at the past: at what frequency, and over how many periods."""

    frequency: Frequency
    periods: int
    expands: bool = False


@dataclass(frozen=True)
class Timing:
    """
    Attributes:
        calendars: for each frequency that the run reads, over the whole store.
        window_spec: the run's own, which decides eligibility and on whose calendar SD is measured.
        window_specs: each strategy's.
        ledger: the frequency of the accounting, which is fine enough for both the trades and the results.
        min_history: in periods of the run's frequency.
    """

    calendars: dict[Frequency, Calendar]
    window_spec: WindowSpec
    window_specs: list[WindowSpec]
    ledger: Frequency
    min_history: int

    @property
    def of_run(self) -> Calendar:
        return self.calendars[self.window_spec.frequency]

    @property
    def of_ledger(self) -> Calendar:
        return self.calendars[self.ledger]


def frequencies_of(panel: "Panel") -> tuple[Frequency, ...]:
    """Those at which the store has returns. The first is a run's default."""
    served: dict[Frequency, tuple[Frequency, ...]] = {
        "monthly": ("monthly",),
        "weekly": ("weekly",),
        "daily": ("monthly", "weekly", "daily"),
    }
    return served[panel.finest]


def set_timing(
    panel: "Panel", settings: Settings, strategies: list[Strategy], finest_calendar: Callable[[], Calendar]
) -> Timing:
    """`finest_calendar` gives the run's days or weeks. It is called only if the run needs them."""
    frequency = settings.run_frequency
    _check_served(panel, frequency, f"--frequency {frequency}")
    for strategy in strategies:
        _check_served(panel, strategy.frequency or frequency, strategy.label)
    trades_by_month = settings.rebalance.unit in "my"
    if not trades_by_month and panel.finest == "monthly":
        raise SettingsError(f"--rebalance {settings.rebalance} needs daily or weekly data, and this store has months.")
    if settings.rebalance.unit == "d" and panel.finest == "weekly":
        raise SettingsError(f"--rebalance {settings.rebalance} needs daily data. Give it in weeks, such as 4w.")
    ledger = "monthly" if frequency == "monthly" and trades_by_month else panel.finest

    calendars: dict[Frequency, Calendar] = {"monthly": Calendar.of_months(panel.first_month, panel.last_month)}
    reads_finer = any(reads_within_months(one) for one in strategies)
    dates_attributes = any(rows.time.max(initial=ALWAYS) > ALWAYS for rows in panel.attributes.tables.values())
    if panel.finest != "monthly" and (ledger != "monthly" or reads_finer or dates_attributes):
        finest = finest_calendar()
        calendars |= {"weekly": finest.coarser("weekly"), panel.finest: finest}

    def periods(span: Span, frequency: Frequency, what: str) -> int:
        count = calendars[frequency].periods(span)
        if count < LEAST_PERIODS:
            raise SettingsError(f"{what} must be at least {calendars[frequency].count(LEAST_PERIODS)}, not {span}.")
        return count

    window_spec = WindowSpec(frequency, periods(settings.run_window, frequency, "--window"), settings.expanding)
    window_specs = []
    for strategy in strategies:
        own = strategy.frequency or frequency
        if strategy.window is None and own == frequency:
            window_specs.append(window_spec)
        else:
            span = own_window(strategy, own) or DEFAULT_WINDOWS[own]
            window_specs.append(WindowSpec(own, periods(span, own, f"{strategy.label}: window")))
    least = periods(settings.min_history or settings.run_window, frequency, "--min-history")
    return Timing(calendars, window_spec, window_specs, ledger, least)


def reads_within_months(strategy: Strategy) -> bool:
    """Whether it reads days or weeks even in a monthly run."""
    return strategy.reads_every_frequency or strategy.frequency not in (None, "monthly")


def own_window(strategy: Strategy, frequency: Frequency) -> Span | None:
    """The strategy's `window=`, if it has one."""
    check_unit(strategy.window, frequency, f"{strategy.label}: window")
    try:
        return None if strategy.window is None else Span.parse(strategy.window)
    except ValueError as error:
        raise SettingsError(f"{strategy.label}: window must be {error}, not '{strategy.window}'.") from None


def _check_served(panel: "Panel", frequency: Frequency, asker: str) -> None:
    if frequency not in frequencies_of(panel):
        raise SettingsError(f"{asker} needs {frequency} returns, and this store has none. {_REMEDIES[frequency]}.")
