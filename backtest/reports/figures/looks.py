"""Each strategy's colour, dash and marker, in print and on the page."""

import colorsys
import zlib
from collections.abc import Mapping
from itertools import chain, count
from typing import NamedTuple

import numpy as np

# Okabe and Ito's colours, less the yellow, then Paul Tol's, then others that stand apart from them.
_COLOURS = (
    "#000000", "#0072B2", "#56B4E9", "#009E73", "#999933", "#E69F00", "#CC79A7", "#882255", "#D55E00", "#332288",
    "#117733", "#AA4499", "#8C564B", "#33BBBB", "#EE3377", "#777777", "#CC3311", "#8877DD", "#66AA00", "#225555",
    "#6699CC", "#997700", "#994455", "#004488", "#EE8866", "#44AA99", "#663399", "#A0522D", "#556B2F", "#C71585",
    "#4B6F8F", "#B8860B", "#2E8B57", "#7B68AE",
)  # fmt: skip
_DASHES = ((), (5, 1.5), (1, 1), (5, 1.2, 1, 1.2), (2.5, 1.2), (4, 1, 1, 1, 1, 1), (9, 2))  # in line widths
_MARKERS = {
    "o": "circle", "s": "square", "^": "triangle-up", "v": "triangle-down", "D": "diamond", "P": "cross",
    "<": "triangle-left", "X": "x", "*": "star", ">": "triangle-right", "d": "diamond-tall", "p": "pentagon",
    "h": "hexagon",
}  # fmt: skip
# Each keeps the look of its place here, from one report to the next. Those most often shown together come first.
_BUILT_IN = (
    "ew", "dnn-fm", "sdnn-fm", "poet", "ff3f", "nl-lw", "sf-nl-lw", "rn-fm", "ensemble", "linear-fm",
    "dcc-nl", "lw", "average-oracle", "learned", "ewma", "vw", "auto", "afm1-dcc-nl", "ewvol-nl", "mix",
    "idr-dcc-nl", "best", "sample", "qis", "hrp", "oas", "lw-corr", "lw-market", "glasso", "quest",
    "sf-quest", "sfm-poet", "characteristics-fm",
)  # fmt: skip
_DASH_SKIP = 8  # every so many looks a dash repeats, so that one colour seldom returns with one dash
# Shades stay apart from black and from the paper.
_DARKEST = 0.2
_LIGHTEST = 0.7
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

    @property
    def outline(self) -> list[list[float]]:
        """The marker's corners as x and y, which reach 1 from its centre."""
        from matplotlib.markers import MarkerStyle

        style = MarkerStyle(self.marker)
        path = style.get_path().transformed(style.get_transform())
        corners = np.asarray(path.vertices)[:-1]  # the last only closes the path
        return (corners / abs(corners).max()).round(2).tolist()


def looks_of(estimators: Mapping[str, str]) -> dict[str, Look]:
    """From each strategy's estimator. Its variants are shades of one colour, with dashes and markers of their own."""
    families: dict[str, list[str]] = {}
    for label, estimator in estimators.items():
        families.setdefault(estimator, []).append(label)
    homes = _homes(list(families))
    spare = (slot for slot in count() if slot not in homes.values())
    looks = {}
    for name, labels in families.items():
        home = homes[name]
        first_dash = home - home // _DASH_SKIP
        for variant, label in enumerate(labels):
            slot = next(spare) if variant else home
            colour = _shade(_COLOURS[home % len(_COLOURS)], variant, len(labels))
            dash = _DASHES[(first_dash + variant) % len(_DASHES)]
            looks[label] = Look(colour, dash, list(_MARKERS)[slot % len(_MARKERS)], slot % 2 == 1)
    return {label: looks[label] for label in estimators}


def _homes(estimators: list[str]) -> dict[str, int]:
    """The number of each one's look. A plug-in's comes from its name, and moves on only where that is taken."""
    homes = {name: _BUILT_IN.index(name) for name in estimators if name in _BUILT_IN}
    for name in sorted(set(estimators) - set(homes)):
        wanted = zlib.crc32(name.encode()) % len(_COLOURS)
        candidates = chain(range(wanted, len(_COLOURS)), count())
        homes[name] = next(slot for slot in candidates if slot not in homes.values())
    return homes


def _shade(colour: str, variant: int, variants: int) -> str:
    """The first variant has the colour itself. The others step toward the end of the scale that is farther away."""
    if variant == 0:
        return colour
    hue, lightness, saturation = colorsys.rgb_to_hls(*(byte / 255 for byte in bytes.fromhex(colour[1:])))
    end = max(_DARKEST, _LIGHTEST, key=lambda one: abs(one - lightness))
    lightness += (end - lightness) * variant / (variants - 1)
    shade = colorsys.hls_to_rgb(hue, lightness, min(saturation, _MOST_SATURATED))
    return "#" + bytes(round(255 * part) for part in shade).hex()
