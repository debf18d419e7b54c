"""What a user can tell import. It imports little, so that `backtest --help` stays quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from backtest.core.errors import SettingsError
from backtest.core.options import Options, option

Kind = Literal["returns", "prices", "gross-returns"]
Unit = Literal["decimal", "percent"]
RateUnit = Literal["decimal", "percent", "annual-decimal", "annual-percent"]
DateOrder = Literal["dmy", "mdy"]
Decimal = Literal["point", "comma"]
NOT_FOR_WRDS = ("shift", "daily_shift", "rf_unit", "allow_unmatched")

# Headings of `--help`.
_SIDE_FILES = "Side files"
_VALUES = "What the values are"
_LAYOUT = "Columns, dates and numbers"
_AUDIT = "Settling what the audit finds"
_CRSP = "CRSP"


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    """How to settle what the audit finds, in files and in pandas tables."""

    drop_invalid: bool = option(False, "Read impossible values, spikes and jumps as missing.", group=_AUDIT)
    keep_jumps: bool = option(False, "Jumps that look like splits or errors are real.", group=_AUDIT)
    duplicates: Literal["first", "last"] | None = option(None, "Keep this one of conflicting rows.", group=_AUDIT)
    no_bars: bool = option(False, "Leave out opens, highs, lows and volume.", group=_VALUES)
    allow_unmatched: bool = option(False, "Accept a side file with many identifiers that match nothing.", group=_AUDIT)
    shift: int | None = option(
        None, "Move the dates this many periods later. 0 says that they are right.", low=-5, high=5, group=_AUDIT
    )
    daily_shift: int | None = option(None, "--shift for --daily.", low=-5, high=5, group=_AUDIT)
    rf_unit: RateUnit | None = option(None, "The unit of RF: per period, or annual.", group=_VALUES)


@dataclass(frozen=True, kw_only=True)
class CrspOptions(Options):
    """For CRSP, from files or from WRDS."""

    all_securities: bool = option(False, "Apply no CRSP common-stock filter.", group=_CRSP)
    impute: tuple[float, ...] = option(
        (-0.3, -0.55), "Missing performance-delisting returns.", metavar="NYSE,NASDAQ", group=_CRSP
    )
    members_on: str | None = option(
        None,
        "The paper's survivorship-biased rule: members on this date that have every return.",
        metavar="DATE",
        group=_CRSP,
    )
    start: str | None = option(None, "The first month.", metavar="YYYY-MM")
    end: str | None = option(None, "The last month.", metavar="YYYY-MM")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.impute) != 2 or not all(-1 <= value <= 0 for value in self.impute):
            raise SettingsError("--impute takes two returns from -1 to 0, such as -0.3,-0.55.")


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """Side files, and what detection cannot tell. Options that name columns describe the main files only."""

    factors: tuple[Path, ...] = option(
        (), "Factors or T-bill rates. Repeatable.", metavar="FILE", repeatable=True, group=_SIDE_FILES
    )
    daily: tuple[Path, ...] = option(
        (), "Daily data for monthly files. Repeatable.", metavar="FILE", repeatable=True, group=_SIDE_FILES
    )
    caps: Path | None = option(None, "Market caps, long or wide.", metavar="FILE", group=_SIDE_FILES)
    members: tuple[Path, ...] = option(
        (), "Index membership, applied point in time. Repeatable.", metavar="FILE", repeatable=True, group=_SIDE_FILES
    )
    attributes: tuple[Path, ...] = option(
        (),
        "Sectors, signals or costs by asset, and optionally by date. Repeatable.",
        metavar="FILE",
        repeatable=True,
        group=_SIDE_FILES,
    )
    kind: Kind | None = option(None, "What the values are, if the headings do not say.", group=_VALUES)
    unit: Unit | None = option(None, "The unit of returns.", group=_VALUES)
    log_returns: bool = option(False, "Returns are logarithmic, and are converted.", group=_VALUES)
    excess: bool = option(False, "Returns are in excess of RF, which is added back.", group=_VALUES)
    daily_kind: Kind | None = option(None, "--kind for --daily, if it differs.", group=_VALUES)
    daily_unit: Unit | None = option(None, "--unit for --daily, if it differs.", group=_VALUES)
    daily_excess: bool = option(False, "--excess for --daily.", group=_VALUES)
    factor_unit: Unit | None = option(None, "The unit of factors, if their size does not say.", group=_VALUES)
    date_column: str | None = option(None, "The column of dates.", metavar="NAME", group=_LAYOUT)
    asset_column: str | None = option(
        None, "The column of identifiers, or several with commas.", metavar="NAME", group=_LAYOUT
    )
    value_column: str | None = option(None, "The column or field of returns or prices.", metavar="NAME", group=_LAYOUT)
    cap_column: str | None = option(None, "The column of market caps.", metavar="NAME", group=_LAYOUT)
    sheet: str | None = option(
        None, "A workbook's sheet. By default the first with a table.", metavar="NAME", group=_LAYOUT
    )
    date_order: DateOrder | None = option(
        None, "For dates such as 01/02/2024, in any file that leaves it open.", group=_LAYOUT
    )
    decimal: Decimal | None = option(None, "For numbers such as 1,234, in any file that leaves it open.", group=_LAYOUT)
    timezone: str | None = option(
        None, "The market's time zone, for dates stamped in UTC.", metavar="AREA/CITY", group=_LAYOUT
    )
    mid_month: bool = option(False, "Accept monthly prices taken in mid-month, without factors.", group=_AUDIT)
    dated_by_start: bool = option(False, "Weekly prices are dated by their week's first day.", group=_AUDIT)
    weighting: Literal["value", "equal"] | None = option(None, "Of French portfolios. By default value.", group=_VALUES)
    delistings_included: bool = option(False, "CRSP returns already hold all delisting returns.", group=_CRSP)
    restate: bool = option(False, "With --append, let new values replace stored ones that differ.", group=_AUDIT)
    caveats: tuple[str, ...] = option(
        (), "A caveat to print with every result. Repeatable.", metavar="TEXT", flag="--caveat", repeatable=True
    )


@dataclass(frozen=True, kw_only=True)
class ImportOptions(CrspOptions, AuditOptions, FileOptions):
    def for_side_files(self) -> "ImportOptions":
        """Side files are recognised afresh, so they get only the options that are not about the main files."""
        main_only = ("kind", "unit", "log_returns", "excess", "shift", "dated_by_start", "sheet")
        columns = ("date_column", "asset_column", "value_column", "cap_column")
        return self.among({name: value for name, value in vars(self).items() if name not in main_only + columns})

    def for_daily_files(self) -> "ImportOptions":
        """Daily files are like the main ones, unless their own options or headings say otherwise."""
        alike = {"kind": self.daily_kind or self.kind, "unit": self.daily_unit or self.unit, "shift": self.daily_shift}
        alike |= {"excess": self.daily_excess}  # excess months often come with total days
        if self.daily_kind is None:
            alike |= {"log_returns": self.log_returns}
        return self.among(vars(self.for_side_files()) | alike)
