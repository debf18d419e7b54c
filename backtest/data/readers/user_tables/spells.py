"""Spells of membership, from changes or from lists of members."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name, last_day, month_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.identifiers import match_identifiers
from backtest.data.importing.membership import OPEN_END
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, name_array

_FEWEST_MONTHLY_LISTS = 3  # two in a row may be chance
_FEWEST_FOUNDERS = 2  # one addition on the first date is an ordinary change


class Spell(NamedTuple):
    """Both ends are day numbers, and both count."""

    asset: str
    start: int
    end: int


class Change(NamedTuple):
    """It holds from its own day. Changes sort by day, with removals first."""

    day: int
    joins: bool
    asset: str


def as_rows(spells: list[Spell], end_by_removal: bool) -> Rows:
    """Dated at each start, with the last day in `end`. Where they end by a removal, that is dated the day after."""
    assets, starts, ends = zip(*spells, strict=True)
    names, codes = np.unique(name_array(assets), return_inverse=True)
    columns = {"end": np.array(ends, "int32"), "is_removed": np.full(len(spells), end_by_removal)}
    return Rows(names, codes.astype("int32"), np.array(starts, "int32"), columns)


def spells_of_changes(changes: Iterable[Change]) -> list[Spell]:
    """An asset whose first change is a removal was a member from the beginning."""
    spells = []
    since: dict[str, int] = {}
    seen = set()
    for day, joins, asset in sorted(changes):
        if joins:
            since.setdefault(asset, day)
        elif asset in since or asset not in seen:
            spells.append(Spell(asset, since.pop(asset, ALWAYS), day - 1))
        seen.add(asset)
    return spells + [Spell(asset, start, OPEN_END) for asset, start in since.items()]


def spells_of_lists(lists: Mapping[int, set[str]], source: str, record: Record) -> list[Spell]:
    """A list holds until the next. The last holds for its own month where lists are monthly, and else for a year."""
    if not lists:
        return []
    days = sorted(lists)
    months = np.unique(month_of(np.array(days)))
    is_monthly = len(months) >= _FEWEST_MONTHLY_LISTS and np.diff(months).max() == 1
    months_held = 0 if is_monthly else int(np.diff(months).max(initial=PERIODS_A_YEAR["monthly"]))
    stale_from = int(last_day(months[-1] + months_held)) + 1
    changes = []
    before: set[str] = set()
    for day in [*days, stale_from]:
        members = lists.get(day, set())
        changes += [Change(day, name in members, name) for name in members ^ before]
        before = members
    record.note(f"{source}: each list of members holds until the next. The last is of {day_name(days[-1])}.")
    return spells_of_changes(changes)


def refuse_unknown_opening(changes: list[Change], known: Collection[str], source: str) -> None:
    """An asset that no change names was a member always or never, and only a whole list of members shows which."""
    named = set(match_identifiers({change.asset for change in changes}, known).values())
    unnamed = sorted(set(known) - named)
    if changes and unnamed and not _opens_with_all_members(changes):
        raise DataError(
            f"{source} lists only changes, so it cannot show whether {first_few(unnamed, len(unnamed))} were members "
            "throughout or never. Add a list of today's members as a second --members file, or pass "
            "--allow-unmatched if they never were."
        )


def _opens_with_all_members(changes: list[Change]) -> bool:
    """Whether the first date adds the index's founders: none leaves without having joined, and it never doubles."""
    changes = sorted(changes)
    first_changes = {change.asset: change for change in reversed(changes)}
    if not all(change.joins for change in first_changes.values()):
        return False
    first_day = changes[0].day
    founders = sum(change.day == first_day for change in changes)
    most_members = np.cumsum([1 if change.joins else -1 for change in changes]).max()
    return first_day == ALWAYS or founders >= max(_FEWEST_FOUNDERS, most_members / 2)


def completed_by(changes: list[Change], entries: Mapping[str, int], source: str, record: Record) -> list[Spell]:
    """The spells of the changes, and of today's members that no change names. `entries` has their first days."""
    changed = {change.asset for change in changes}
    spelling = match_identifiers(entries, changed)
    spells = spells_of_changes(changes)
    still_members = {spell.asset for spell in spells if spell.end == OPEN_END}
    disputed = sorted(still_members ^ set(spelling.values()))
    if disputed:
        record.caveat(
            f"{source} and the list of today's members disagree about {first_few(disputed, len(disputed))}. "
            "The changes count. A ticker that was renamed needs its new name in both."
        )
    return spells + [
        Spell(asset, start, OPEN_END) for asset, start in entries.items() if asset and asset not in spelling
    ]
