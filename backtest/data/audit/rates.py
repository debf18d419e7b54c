"""The units of factors and of the risk-free rate, each settled on its own."""

from dataclasses import dataclass, field

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import first_few
from backtest.core.factor_names import RISK_FREE, canonical_name
from backtest.core.time.spans import PERIOD_NAMES, PERIODS_A_YEAR, Frequency
from backtest.core.time.trading_days import frequency_of_dates
from backtest.data.audit.units import MISSING_CODES
from backtest.data.options import ImportOptions, RateUnit, Unit
from backtest.data.store.provenance import Record
from backtest.data.store.rows import distinct

_CODES = (*MISSING_CODES, -99.0)
# A factor's median move is about 0.02 a month, or 2 in percent. Between these limits it could be either.
_LARGEST_DECIMAL = {"monthly": 0.1, "weekly": 0.05, "daily": 0.03}
_SMALLEST_PERCENT = {"monthly": 0.25, "weekly": 0.12, "daily": 0.06}
_FEWEST_TO_JUDGE = 12  # values of one factor
_HIGHEST_RATE = 0.18  # a year. US bills peaked at 16%.
_HIGHEST_LONE_MEAN = 0.1  # a year. With no factor beside it, a higher RF may be a low one in percent.


@dataclass
class Written:
    """A table of factors as its file has it. Columns that `is_signed` with percent signs are decimals already."""

    source: str
    names: list[str]
    days: Ints
    values: Floats
    is_signed: Flags = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def frequency(self) -> Frequency:
        return frequency_of_dates(distinct(self.days)) or "monthly"


def in_decimals(table: Written, options: ImportOptions, record: Record) -> Written:
    """Returns per period. A column whose unit is in doubt is a fault, and is left empty."""
    values = np.where(np.isin(table.values, _CODES), np.nan, table.values)
    is_rf = np.array([canonical_name(name) == RISK_FREE for name in table.names])
    plain = np.flatnonzero(~is_rf & ~table.is_signed)
    unit: Unit | None = None
    if len(plain):
        unit = options.factor_unit or _unit_of_factors(table, values, plain, record)
        values[:, plain] /= {"decimal": 1, "percent": 100, None: np.nan}[unit]
        if unit == "percent":
            record.note(f"{table.source}: the factors are in percent.")
    for at in np.flatnonzero(is_rf).tolist():
        is_signed = table.is_signed[at]
        beside = "decimal" if is_signed else unit
        rate_unit = options.rf_unit or _unit_of_rate(table, values[:, at], beside, record)
        if rate_unit is None:
            values[:, at] = np.nan
            continue
        if rate_unit.endswith("percent") and not is_signed:
            values[:, at] /= 100
        if rate_unit.startswith("annual"):
            values[:, at] /= PERIODS_A_YEAR[table.frequency]
    return Written(table.source, table.names, table.days, values)


def _unit_of_factors(table: Written, values: Floats, columns: Ints, record: Record) -> Unit | None:
    """None where it is in doubt, which is recorded as a fault."""
    sizes = np.abs(values[:, columns])
    sizes = np.where(sizes > 0, sizes, np.nan)
    counts = (~np.isnan(sizes)).sum(axis=0)
    if not counts.any():
        return "decimal"
    largest = _LARGEST_DECIMAL[table.frequency]
    smallest = _SMALLEST_PERCENT[table.frequency]
    medians = {
        table.names[at]: np.nanmedian(sizes[:, one])
        for one, at in enumerate(columns)
        if counts[one] >= _FEWEST_TO_JUDGE
    }
    small = [name for name, median in medians.items() if median <= largest / 2]
    large = [name for name, median in medians.items() if median > smallest]
    if small and large:
        record.fault(
            f"{table.source}: {first_few(large, len(large))} look like percentages and {first_few(small, len(small))} "
            "like decimals. Put each unit in its own file, or pass --factor-unit if they share one."
        )
        return None
    typical = np.nanmedian(sizes)
    if largest < typical <= smallest:
        record.fault(
            f"{table.source}: factors that typically move by {typical:.2g} a {PERIOD_NAMES[table.frequency]} could be "
            "decimals or percentages. Pass --factor-unit decimal or --factor-unit percent."
        )
        return None
    return "decimal" if typical <= largest else "percent"


def _unit_of_rate(table: Written, rates: Floats, beside: Unit | None, record: Record) -> RateUnit | None:
    """The unit of the factors `beside` it where that is the only plausible one. A lone RF must be decimal."""
    rates = rates[~np.isnan(rates)]
    if not rates.any():
        return "decimal"
    yearly = np.abs(rates) * PERIODS_A_YEAR[table.frequency]
    is_rounded_percent = np.allclose(rates, rates.round(2), rtol=0, atol=1e-9)
    could_be_decimal = yearly.max() <= _HIGHEST_RATE and not is_rounded_percent
    if beside == "percent" and not could_be_decimal and yearly.max() / 100 <= _HIGHEST_RATE:
        return "percent"
    is_low_and_alone = beside is None and yearly.mean() <= _HIGHEST_LONE_MEAN
    if could_be_decimal and (beside == "decimal" or is_low_and_alone):
        return "decimal"
    period = PERIOD_NAMES[table.frequency]
    record.fault(
        f"{table.source}: RF runs from {rates.min():.4g} to {rates.max():.4g}, which does not settle its unit. Pass "
        f"--rf-unit decimal or percent for a rate per {period}, or annual-decimal or annual-percent for a yearly one."
    )
    return None
