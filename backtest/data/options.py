"""What a user can say about files when guessing cannot, and the record of what an import did."""

from dataclasses import dataclass, field
from typing import Literal, get_args, get_type_hints

from backtest.core.errors import SettingsError, unknown
from backtest.data.provenance import Record as Record
from backtest.data.rows import Rows

Kind = Literal["returns", "prices"]
Unit = Literal["decimal", "percent"]
DateOrder = Literal["dmy", "mdy"]
Decimal = Literal["point", "comma"]
Duplicates = Literal["first", "last"]
Weighting = Literal["value", "equal"]


@dataclass(frozen=True)
class ImportOptions:
    """See `import_data` for the meaning of each."""

    kind: Kind | None = None
    unit: Unit | None = None
    excess: bool = False
    date_column: str | None = None
    asset_column: str | None = None
    value_column: str | None = None
    cap_column: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    duplicates: Duplicates | None = None
    drop_invalid: bool = False
    start: str | None = None
    end: str | None = None
    weighting: Weighting | None = None
    all_securities: bool = False
    delistings_included: bool = False
    impute: tuple[float, ...] = (-0.30, -0.55)

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self)).items():
            choices = [choice for part in get_args(hint) for choice in get_args(part)]
            if choices and getattr(self, name) not in (None, *choices):
                raise unknown(f"--{name.replace('_', '-')}", str(getattr(self, name)), choices)
        if len(self.impute) != 2 or not all(-1 <= value <= 0 for value in self.impute):
            raise SettingsError("--impute takes two returns from -1 to 0, such as -0.3,-0.55.")


@dataclass
class Observed:
    """One file's values by day, in the column `ret` or `price`, before any checks."""

    name: str
    layout: str
    rows: Rows
    unit_is_known: bool = False
    bridges_gaps: bool = False  # a return after missing dates covers them
    details: dict[str, str] = field(default_factory=dict)
