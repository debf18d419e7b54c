"""What strategies and sizes are called in tables and figures."""

import re
import textwrap

from rich.cells import cell_len

_LONGEST_FILE_NAME = 40  # so that paths stay within Windows' limit
_IN_THE_LITERATURE = {
    **{
        name.lower(): name
        for name in (
            "EW", "VW", "DNN-FM", "SDNN-FM", "Linear-FM", "POET", "SFM-POET", "FF3F", "RN-FM", "LW", "LW-Corr",
            "LW-Market", "OAS", "NL-LW", "SF-NL-LW", "QIS", "QuEST", "SF-QuEST", "DCC-NL", "AFM1-DCC-NL", "EWVol-NL",
            "IDR-DCC-NL", "Characteristics-FM", "Auto", "EWMA", "GLasso", "HRP", "Sample", "Ensemble", "Learned",
        )
    },
    "average-oracle": "Average oracle",
}  # fmt: skip


def display_name(label: str) -> str:
    """'poet:k=3' is 'POET (k=3)'. A label of the user's own stays as it is."""
    estimator, *parameters = label.split(":")
    if estimator not in _IN_THE_LITERATURE:
        return label
    name = _IN_THE_LITERATURE[estimator]
    return f"{name} ({', '.join(parameters)})" if parameters else name


def estimator_in(label: str) -> str:
    """'poet' in 'poet:k=3', and 'mix' in 'mix(lw,poet)'."""
    return re.split("[:(]", label)[0]


def size_name(top: int | None) -> str:
    """Such as 'J = 100'."""
    return "All assets" if top is None else f"J = {top:,}"


def file_name(text: str) -> str:
    """Lower-case letters, digits and hyphens, which every file system and LaTeX take."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:_LONGEST_FILE_NAME]


def distinct_file_names(texts: list[str]) -> list[str]:
    """A file name for each text. Those that would be empty or clash are numbered."""
    names: list[str] = []
    for text in texts:
        name = file_name(text)
        while not name or name in names:
            name = f"{name}-{len(names) + 1}"
        names.append(name)
    return names


def listed(items: list[str]) -> str:
    """'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def wrapped(name: str, width: int) -> str:
    """On as many lines as it needs. A wide character, as in Chinese, counts twice."""
    return textwrap.fill(name, max(width * len(name) // max(cell_len(name), 1), 1))
