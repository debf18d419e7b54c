"""Each strategy's colour, dash and marker, in print and on the page."""

import colorsys
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

# Okabe and Ito's colours, less the yellow, then Paul Tol's, then others that stand apart from them.
_COLOURS = (
    "#000000", "#0072B2", "#56B4E9", "#009E73", "#999933", "#E69F00", "#CC79A7", "#882255", "#D55E00", "#332288",
    "#117733", "#AA4499", "#8C564B", "#EE3377", "#33BBBB", "#777777", "#CC3311", "#8877DD", "#66AA00", "#225555",
)  # fmt: skip
_DASHES = ((), (5, 1.5), (1, 1), (5, 1.2, 1, 1.2), (2.5, 1.2), (4, 1, 1, 1, 1, 1), (9, 2))  # in line widths
_MARKERS = {
    "o": "circle", "s": "square", "^": "triangle-up", "v": "triangle-down", "D": "diamond", "P": "cross",
    "<": "triangle-left", "X": "x", "*": "star", ">": "triangle-right", "d": "diamond-tall", "p": "pentagon",
    "h": "hexagon",
}  # fmt: skip
# These keep their look from one report to the next.
_FIXED = ("ew", "dnn-fm", "sdnn-fm", "poet", "ff3f", "nl-lw", "sf-nl-lw", "rn-fm", "ensemble", "linear-fm")
_DASH_SKIP = 8  # every so many looks a dash repeats, so that one colour seldom returns with one dash
# Shades stay apart from black and from the paper.
_DARKEST = 0.24
_LIGHTEST = 0.6
_MOST_SATURATED = 0.6


class Look(NamedTuple):
    colour: str
    dash: tuple[float, ...]
    marker: str  # as Matplotlib names it
    is_hollow: bool

    @property
    def symbol(self) -> str:
        """The marker as Plotly names it."""
        return _MARKERS[self.marker] + ("-open" if self.is_hollow else "")


def looks_of(estimators: Mapping[str, str]) -> dict[str, Look]:
    """From each strategy's estimator. Its variants are shades of one colour, with dashes and markers of their own."""
    families: dict[str, list[str]] = {}
    for label, estimator in estimators.items():
        families.setdefault(estimator, []).append(label)
    free = (slot for slot in count() if slot >= len(_FIXED) or _FIXED[slot] not in families)
    homes = {name: _FIXED.index(name) if name in _FIXED else next(free) for name in families}
    looks = {}
    for name, labels in families.items():
        home = homes[name]
        first_dash = home - home // _DASH_SKIP
        for variant, label in enumerate(labels):
            slot = next(free) if variant else home
            colour = _shade(_COLOURS[home % len(_COLOURS)], variant, len(labels))
            dash = _DASHES[(first_dash + variant) % len(_DASHES)]
            looks[label] = Look(colour, dash, list(_MARKERS)[slot % len(_MARKERS)], slot % 2 == 1)
    return {label: looks[label] for label in estimators}


def _shade(colour: str, variant: int, variants: int) -> str:
    if variants == 1:
        return colour
    hue, lightness, saturation = colorsys.rgb_to_hls(*(byte / 255 for byte in bytes.fromhex(colour[1:])))
    darkest = min(lightness, _DARKEST)
    shade = colorsys.hls_to_rgb(
        hue, darkest + (_LIGHTEST - darkest) * variant / (variants - 1), min(saturation, _MOST_SATURATED)
    )
    return "#" + bytes(round(255 * part) for part in shade).hex()
