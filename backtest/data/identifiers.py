"""The one rule by which a side file's identifiers are matched to a store's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from backtest.core.arrays import Names
from backtest.core.errors import DataError, first_few
from backtest.data.options import ImportOptions
from backtest.data.provenance import Record
from backtest.data.rows import Rows, codes_in, distinct

_MANY = 0.25  # of the assets
_FAR_MORE = 4  # times


def match_identifiers(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known identifier for each of `names` that has one.

    An exact match wins. Otherwise letter case, the mark before a share class (BRK.B, BRK-B, BRK/B) and a number's
    leading zeros make no difference, provided that only one known identifier fits.
    """
    exact = set(known)
    spellings = defaultdict(list)
    for name in exact:
        spellings[_loosely(name)].append(name)
    matches = {}
    for name in names:
        fitting = [name] if name in exact else spellings[_loosely(name)]
        if len(fitting) == 1:
            matches[name] = fitting[0]
    return matches


def _loosely(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).strip().casefold()
    if number := re.fullmatch(r"0*(\d+)(\.0+)?", text):
        return number[1]
    return re.sub(r"[-./_\s]+", ".", text)


def matched(
    rows: Rows, known: Names, source: str, options: ImportOptions, record: Record, *, is_complete: bool = True
) -> Rows:
    """A side file's rows under the store's names, sorted. What matches nothing is named.

    Args:
        is_complete: the file should have every asset, so those that it lacks are named too.
    """
    used = rows.names[distinct(rows.asset)]
    matches = match_identifiers(used, known)
    if not matches:
        raise DataError(
            f"{source} shares no identifier with the returns: it has {first_few(used, len(used), 3)}, and they have {first_few(known, len(known), 3)}. Use the same identifiers."
        )
    strangers = [name for name in used if name not in matches]
    lacking = sorted(set(known) - set(matches.values()))
    refuse_many_unmatched(
        strangers, lacking if is_complete else strangers, len(known) if is_complete else len(used), source, options
    )
    if strangers:
        record.note(f"{source}: the returns have no {first_few(strangers, len(strangers))}.")
    if lacking and is_complete:
        record.note(f"{source} has nothing for {first_few(lacking, len(lacking))}.")
    codes = codes_in(known, [matches.get(name) for name in rows.names])
    rows = Rows(known, codes[rows.asset], rows.time, rows.columns)
    rows.keep(rows.asset >= 0)
    rows.sort()
    return rows


def refuse_many_unmatched(
    strangers: list[str], lacking: list[str], total: int, source: str, options: ImportOptions
) -> None:
    """A file may cover more assets than the returns, or fewer. Both at once suggests different spellings."""
    count = min(len(strangers), len(lacking))
    is_wider_universe = len(strangers) > _FAR_MORE * len(lacking) and 2 * len(lacking) < total
    if count > max(1, _MANY * total) and not is_wider_universe and not options.allow_unmatched:
        others = "" if lacking is strangers else f", and it has nothing for {first_few(lacking, len(lacking))}"
        raise DataError(
            f"{len(strangers):,} identifiers in {source} match no asset ({first_few(strangers, len(strangers))}){others}. "
            "Correct them, or pass --allow-unmatched if they are other assets."
        )
