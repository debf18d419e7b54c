"""What a reader hands over: values by asset and day, and what they mean."""

from dataclasses import dataclass, field

from backtest.data.options import Kind
from backtest.data.store.rows import Rows


@dataclass(frozen=True)
class Meaning:
    """What a column of values holds.

    Attributes:
        kind: None where neither a heading nor an option says. Such values are tried as returns.
        is_percent: a vendor's format settles the unit. `says_percent` is a heading's word, which may mislead.
        is_adjusted: splits are known to be allowed for.
    """

    kind: Kind | None = None
    is_percent: bool = False
    says_percent: bool = False
    is_log: bool = False
    is_excess: bool = False
    is_adjusted: bool = False
    lacks_dividends: bool = False

    @property
    def words(self) -> str:
        if self.lacks_dividends:
            return f"{self.kind} without dividends"
        if self.kind == "prices":
            return "adjusted prices" if self.is_adjusted else "prices"
        qualities = {"log": self.is_log, "excess": self.is_excess, "gross": self.kind == "gross-returns"}
        noun = "returns in percent" if self.is_percent or self.says_percent else "returns"
        return " ".join([*(word for word, holds in qualities.items() if holds), noun])


@dataclass
class Observed:
    """One file's rows by day, with the column `ret` or `price`, before any checks.

    The rows may have any other column in `data.fields`, in the type that it gives. Bars come as the file has them,
    with NaN for what is missing or unreadable. `close` is on the scale of `open`, `high` and `low`, and times `volume`
    it gives money. Without it, `price` stands for it.

    Attributes:
        is_decimal: the reader has settled the unit, as from percent signs.
        has_signs: only some columns had percent signs.
        is_crsp: returns are curated, and one after missing prices covers the gap.
        dates_are_exact: each price is that of its own date, and not a bar dated by its start.
        dead: assets that the file calls delisted.
    """

    name: str
    rows: Rows
    meaning: Meaning = field(default_factory=Meaning)
    is_decimal: bool = False
    has_signs: bool = False
    is_crsp: bool = False
    dates_are_exact: bool = False
    dead: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.names = self.rows.names  # as the file has them


@dataclass(frozen=True)
class Origin:
    """What the returns of several files were made from, which says how far their oddities can be trusted."""

    is_prices: bool
    is_adjusted: bool
    is_crsp: bool

    @property
    def bridges_gaps(self) -> bool:
        """Whether a return after missing dates is known to cover them. Elsewhere the dates may only be lost."""
        return self.is_prices or self.is_crsp

    @property
    def may_be_unadjusted(self) -> bool:
        """Whether they come from prices that no heading calls adjusted."""
        return self.is_prices and not self.is_adjusted

    @classmethod
    def of(cls, files: list[Observed]) -> "Origin":
        return cls(
            is_prices="price" in files[0].rows.columns,
            is_adjusted=all(one.meaning.is_adjusted for one in files),
            is_crsp=all(one.is_crsp for one in files),
        )
