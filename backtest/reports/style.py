"""One look for every figure. Dashes and markers carry a strategy's identity without its colour."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

WIDTH = 7.2  # inches: the text width of a journal page
# Okabe and Ito's colours, less the yellow, then three of Paul Tol's.
_COLOURS = (
    "#000000",
    "#0072B2",
    "#56B4E9",
    "#009E73",
    "#999933",
    "#E69F00",
    "#CC79A7",
    "#882255",
    "#D55E00",
    "#332288",
)
_DASHES = (
    "-",
    (0, (5, 1.5)),
    (0, (1, 1)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (2.5, 1.2)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (9, 2)),
)
_MARKERS = "os^vDP<X*>dph"
# These keep their look from one report to the next.
_FIXED = ("ew", "dnn-fm", "sdnn-fm", "poet", "ff3f", "nl-lw", "sf-nl-lw", "rn-fm", "ensemble", "linear-fm")
_SETTINGS: Any = {
    "font.size": 8, "axes.titlesize": 8.5, "axes.titley": 1.0, "axes.spines.top": False, "axes.spines.right": False,
    "axes.linewidth": 0.6, "axes.xmargin": 0.01, "axes.formatter.useoffset": False, "lines.linewidth": 1.0,
    "lines.markersize": 3.6, "lines.markeredgewidth": 0.7, "legend.frameon": False, "pdf.fonttype": 42,
    "svg.fonttype": "none", "svg.hashsalt": "gmv-backtest", "text.parse_math": False, "text.usetex": False,
    "savefig.dpi": 200,
}  # fmt: skip


@contextmanager
def journal_style() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class Styles:
    def __init__(self, strategies: Sequence[str]) -> None:
        free = (slot for slot in count() if slot >= len(_FIXED) or _FIXED[slot] not in strategies)
        self._slots = {name: _FIXED.index(name) if name in _FIXED else next(free) for name in strategies}

    def __getitem__(self, strategy: str) -> dict[str, Any]:
        slot = self._slots[strategy]
        colour = _COLOURS[slot % len(_COLOURS)]
        line = {"color": colour, "linestyle": _DASHES[(slot + slot // 8 * 6) % len(_DASHES)]}
        return line | {
            "marker": _MARKERS[slot % len(_MARKERS)],
            "markerfacecolor": "white" if slot % 2 else colour,
        }

    def line(self, axes: Axes, strategy: str, x: Any, y: Any) -> None:
        """A few markers, staggered so that those of different strategies do not cover each other."""
        step = max(len(x) // 5, 1)
        offset = list(self._slots).index(strategy) * step // len(self._slots)
        axes.plot(x, y, markevery=(offset, step), **self[strategy])

    def legend(self, figure: Figure, lines: bool = True) -> None:
        handles = [Line2D([], [], **self[name]) for name in self._slots]
        for handle in () if lines else handles:
            handle.set_linestyle("")
        names = [short(name, 60) for name in self._slots]
        columns = max(1, min(len(names), 120 // (max(map(len, names)) + 10)))
        columns = math.ceil(len(names) / math.ceil(len(names) / columns))
        figure.legend(handles, names, loc="outside upper center", ncols=columns, handlelength=3.4, columnspacing=1.2)


def short(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def panels(number: int, height: float, columns: int = 3, legend: int = 0, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row. `legend` is the number of entries to leave room for."""
    columns = min(number, columns)
    rows = math.ceil(number / columns)
    figure = Figure((WIDTH, rows * height + 0.4 + 0.17 * math.ceil(legend / 5)), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, **sharing)))
    for at, unused in enumerate(axes[number:], number):
        unused.remove()
        axes[at - columns].tick_params(labelbottom=True)
    for one in axes[:number]:
        for axis, bins in (("x", 6), ("y", 8 if height > 2 else 5)):
            one.locator_params(axis=axis, nbins=bins, steps=[1, 2, 5, 10])
    return figure, axes[:number]


def save(figure: Figure, stem: Path, footnote: str, formats: Iterable[str]) -> None:
    if footnote:
        figure.supxlabel(textwrap.fill(footnote, 150), fontsize=6, color="0.3", x=0.005, ha="left")
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine(None)  # lay out once, not once for each format
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    for kind in formats:
        figure.savefig(f"{stem}.{kind}", metadata=undated.get(kind))
