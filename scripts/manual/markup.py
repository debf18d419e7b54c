"""Plain text from the code, as Markdown."""

import re
from collections.abc import Iterable, Sequence

GENERATED = "<!-- Generated from the code by `python -m scripts.manual --reference`. Do not edit. -->"

_CODE = re.compile(r"(`[^`]*`)")
_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
_PAGE = re.compile(r"docs/([\w/-]+\.md)")


def prose(text: str) -> str:
    """On one line, with flags as code, pages as links, and nothing else taken for markup."""
    parts = _CODE.split(" ".join(text.split()))
    for place in range(0, len(parts), 2):
        plain = re.sub(r"[*\[\]]", r"\\\g<0>", parts[place]).replace("<", "&lt;")
        plain = _FLAG.sub(r"`\g<0>`", plain)
        parts[place] = _PAGE.sub(r"[\1](../\1)", plain)
    return "".join(parts)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    for row in rows:
        cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def page(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
