"""One look for every printed figure. Dashes and markers carry a strategy's identity without its colour."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len

from backtest.reports.comparison.names import display_name, estimator_in, wrapped
from backtest.reports.figures.looks import looks_of

WIDTH = 7.2  # inches: the text width of a journal page
_LINE_HEIGHT = 0.17  # inches
_LEGEND_CHARACTERS = 104  # that fit across a figure
_HANDLE_CHARACTERS = 9  # the room that a sample of a line takes
_LONGEST_ENTRY = 42  # characters, so that two columns always fit
_FOOTNOTE_CHARACTERS = 150  # that fit across a figure in small type
# Matplotlib's own font has no Chinese, Japanese or Korean, so it borrows those from any of these.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Arial Unicode MS",
)  # fmt: skip
_SETTINGS: Any = {
    "font.size": 8, "axes.titlesize": 8.5, "axes.titley": 1.0, "axes.spines.top": False, "axes.spines.right": False,
    "axes.linewidth": 0.6, "axes.xmargin": 0.01, "axes.formatter.useoffset": False, "lines.linewidth": 1.0,
    "lines.markersize": 3.6, "lines.markeredgewidth": 0.7, "legend.frameon": False, "pdf.fonttype": 42,
    "svg.fonttype": "none", "svg.hashsalt": "gmv-backtest", "text.parse_math": False, "text.usetex": False,
    "savefig.dpi": 200,
}  # fmt: skip


@contextmanager
def journal_style() -> Iterator[None]:
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"]
    with matplotlib.rc_context(_SETTINGS | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class NotebookFigure(Figure):
    """Shows itself in a notebook, where a plain Figure needs pyplot to have been used."""

    def _repr_png_(self) -> bytes:
        with journal_style(), io.BytesIO() as file:
            self.savefig(file, format="png", dpi=130)
            return file.getvalue()


class Styles:
    """For strategies by label. By default their names and estimators are read from the labels."""

    def __init__(
        self,
        strategies: Sequence[str],
        names: Mapping[str, str] | None = None,
        estimators: Mapping[str, str] | None = None,
    ) -> None:
        self.names = {label: names[label] if names else display_name(label) for label in strategies}
        self._looks = looks_of({one: estimators[one] if estimators else estimator_in(one) for one in strategies})

    def __getitem__(self, strategy: str) -> dict[str, Any]:
        look = self._looks[strategy]
        line = {"color": look.colour, "linestyle": (0, look.dash) if look.dash else "-"}
        return line | {"marker": look.marker, "markerfacecolor": "white" if look.is_hollow else look.colour}

    def line(self, axes: Axes, strategy: str, x: Any, y: Any, markers: int = 5) -> None:
        """A few markers, staggered so that those of different strategies do not cover each other."""
        step = max(len(x) // markers, 1)
        offset = list(self._looks).index(strategy) * step // len(self._looks)
        axes.plot(x, y, markevery=(offset, step), label=self.names[strategy], **self[strategy])

    def legend(
        self, figure: Figure, lines: bool = True, shown: Iterable[str] | None = None, keys: Sequence[Artist] = ()
    ) -> None:
        """Above the panels, in as many columns as fit. The figure grows to hold it. `keys` explain any shading."""
        shown = list(self._looks if shown is None else shown)
        overrides: dict[str, Any] = {} if lines else {"linestyle": ""}
        handles = [*(Line2D([], [], **self[label] | overrides) for label in shown), *keys]
        texts = [wrapped(self.names[label], _LONGEST_ENTRY) for label in shown] + [str(key.get_label()) for key in keys]
        if not handles:
            return
        for rows in range(1, len(texts) + 1):
            columns = math.ceil(len(texts) / rows)
            stacks = ["\n".join(stack).splitlines() for stack in np.array_split(np.array(texts, object), columns)]
            if sum(max(map(cell_len, stack)) + _HANDLE_CHARACTERS for stack in stacks) <= _LEGEND_CHARACTERS:
                break
        figure.legend(handles, texts, loc="outside upper center", ncols=columns, handlelength=3.4, columnspacing=1.2)
        figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * max(map(len, stacks)))


def panels(number: int, height: float, columns: int = 3, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row, in inches."""
    columns = min(number, columns)
    rows = math.ceil(number / columns)
    figure = NotebookFigure((WIDTH, rows * height + 0.4), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, **sharing)))
    for at, unused in enumerate(axes[number:], number):
        unused.remove()
        axes[at - columns].tick_params(labelbottom=True)
    for one in axes[:number]:
        for axis, bins in (("x", 6), ("y", 8 if height > 2 else 5)):
            one.locator_params(axis=axis, nbins=bins, steps=[1, 2, 5, 10])
    return figure, axes[:number]


def add_footnote(figure: Figure, footnote: str) -> None:
    if footnote:
        figure.supxlabel(textwrap.fill(footnote, _FOOTNOTE_CHARACTERS), fontsize=6, color="0.3", x=0.005, ha="left")


def save(figure: Figure, stem: Path, footnote: str, formats: Iterable[str]) -> None:
    """As `stem`.pdf and so on. The files carry no date, so one figure always gives the same bytes."""
    add_footnote(figure, footnote)
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine(None)  # lay out once, not once for each format
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    for kind in formats:
        figure.savefig(f"{stem}.{kind}", metadata=undated.get(kind))
