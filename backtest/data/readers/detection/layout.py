"""What detection decided about a file: a role for every column. Reading obeys it, and import prints it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from backtest.core.errors import first_few
from backtest.data.observed import Meaning
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.vendors import NO_VENDOR, Vendor
from backtest.data.readers.files.sheets import cell

DATE = "date"
ASSET = "asset"
VALUE = "value"
CAP = "cap"
FACTOR = "factors"
ADJUSTMENT = "adjusted by"
IGNORED = "ignored"
_MOST_LISTED = 12  # columns of one role, to fit a line


@dataclass(frozen=True)
class AssetColumns:
    """The columns of one asset in a wide table."""

    asset: str
    date: int
    value: int
    cap: int | None = None
    is_dead: bool = False
    bars: Mapping[str, int] = field(default_factory=dict)


@dataclass
class Layout:
    """A column that has no role is ignored.

    Attributes:
        shape: such as 'a long table'.
        roles: the columns of each role.
        series: in a wide table, each asset's columns.
        labels: what to call columns whose headings span several rows.
        bars_close_with_value: in a long table with bars, their close is the column of values itself.
        cap_currencies: in a wide table, those that its headings give for the caps.
        opening_weekdays: if its prices are weekly and dated on one of these, that is each bar's first day.
    """

    header: Header
    shape: str
    roles: dict[str, list[int]]
    meaning: Meaning = field(default_factory=Meaning)
    vendor: Vendor = NO_VENDOR
    series: list[AssetColumns] = field(default_factory=list)
    cap_scale: float = 1.0
    labels: dict[int, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    bars_close_with_value: bool = False
    cap_currencies: list[str] = field(default_factory=list)
    opening_weekdays: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.header.sheet.name

    @property
    def title(self) -> str:
        return f"{self.vendor.name}, {self.shape}" if self.vendor.name else self.shape

    def columns(self, *roles: str) -> list[int]:
        return [at for role in roles for at in self.roles.get(role, [])]

    def column(self, role: str) -> int | None:
        return next(iter(self.columns(role)), None)

    def only(self, role: str) -> int:
        """The column of a role that this shape always has."""
        return self.roles[role][0]

    def label(self, column: int) -> str:
        return self.labels.get(column) or cell(self.header.cells, column) or f"column {column + 1}"

    def lines(self) -> list[str]:
        """One for each role, with its columns."""
        used = {at for columns in self.roles.values() for at in columns}
        named = (at for at in range(self.header.sheet.width) if at in self.labels or cell(self.header.cells, at))
        listed: dict[str, list[str]] = defaultdict(list)
        ignored = [at for at in named if at not in used]
        for role, columns in (self.roles | {IGNORED: ignored}).items():
            listed[self.meaning.words if role == VALUE else role] += dict.fromkeys(map(self.label, columns))
        return [f"{role}: {first_few(names, len(names), _MOST_LISTED)}" for role, names in listed.items() if names]
