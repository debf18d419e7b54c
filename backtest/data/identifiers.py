"""The one rule by which a side file's identifiers are matched to a store's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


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
