"""The one rule by which a side file's identifiers are matched to a store's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from backtest.core.arrays import Names
from backtest.core.errors import DataError, first_few
from backtest.data.audit.cells import Audit
from backtest.data.store.rows import Rows, codes_in, distinct

_MANY = 0.25  # of the assets: more than listings and delistings between two downloads explain
_FAR_MORE = 4  # times. Misspelling makes as many strangers as assets that are lacking.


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
    number = re.fullmatch(r"0*(\d+)(\.0+)?", text)
    if number:
        return number[1]
    return re.sub(r"[-./_\s]+", ".", text).strip(".")


def renamed(rows: Rows, known: Names) -> Rows:
    """Sorted rows under the `known` names, without the assets that match none."""
    matches = match_identifiers(rows.names, known)
    codes = codes_in(known, [matches.get(name) for name in rows.names])
    rows = Rows(known, codes[rows.asset], rows.time, dict(rows.columns))
    rows.keep(rows.asset >= 0)
    rows.sort()
    return rows


def matched(rows: Rows, known: Names, expected: Names | None, audit: Audit) -> Rows:
    """A side file's rows, `renamed`. What matches nothing is named, and so are the `expected` assets that it lacks."""
    used = rows.names[distinct(rows.asset)]
    matches = match_identifiers(used, known)
    if not matches:
        raise DataError(
            f"{audit.source} shares no identifier with the returns: it has {first_few(used, len(used), 3) or 'none'}, "
            f"and they have {first_few(known, len(known), 3)}. Use the same identifiers."
        )
    strangers = [name for name in used if name not in matches]
    lacking = [] if expected is None else sorted(set(expected) - set(matches.values()))
    if expected is None:
        is_suspect = _is_many(strangers, len(used))
    else:
        is_suspect = looks_misspelt(strangers, lacking, len(expected))
    if is_suspect:
        refuse_unmatched(strangers, lacking, audit)
    if strangers:
        audit.record.note(f"{audit.source}: the returns have no {first_few(strangers, len(strangers))}.")
    if lacking:
        audit.record.note(f"{audit.source} has nothing for {first_few(lacking, len(lacking))}.")
    return renamed(rows, known)


def _is_many(names: list[str], total: int) -> bool:
    return len(names) > max(1, _MANY * total)


def looks_misspelt(strangers: list[str], lacking: list[str], total: int) -> bool:
    """A file may cover more assets than the returns, or fewer. Both at once suggests different spellings."""
    is_wider_universe = len(strangers) > _FAR_MORE * len(lacking) and 2 * len(lacking) < total
    return _is_many(strangers, total) and _is_many(lacking, total) and not is_wider_universe


def refuse_unmatched(strangers: list[str], lacking: list[str], audit: Audit) -> None:
    if not audit.options.allow_unmatched:
        others = f", and it has nothing for {first_few(lacking, len(lacking))}" if lacking else ""
        raise DataError(
            f"{len(strangers):,} identifiers in {audit.source} match no asset ({first_few(strangers, len(strangers))})"
            f"{others}. Correct them, or pass --allow-unmatched if they are other assets."
        )
