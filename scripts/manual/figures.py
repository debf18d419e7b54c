"""The figures in docs/images/. Each is a small copy of a file that a page's examples write."""

from pathlib import Path

from PIL import Image

from scripts.manual.pages import DOCS

_SOURCES = {
    DOCS / "tutorial.md": {
        "tutorial-cumulative-sd.png": "data/french-report/figures/cumulative-sd.png",
        "tutorial-choices.png": "data/french-report/figures/choices.png",
    },
}
_WIDTH = 1000  # pixels; a little more than the site's column
_COLOURS = 128


def figures_of(page: Path, folder: Path) -> dict[Path, Image.Image]:
    """By their paths in docs/images/, after the page's examples have run in `folder`."""
    return {DOCS / "images" / name: _small(folder / source) for name, source in _SOURCES.get(page, {}).items()}


def _small(path: Path) -> Image.Image:
    with Image.open(path) as opened:
        image = opened.convert("RGB")
    image.thumbnail((_WIDTH, image.height), Image.Resampling.LANCZOS)
    return image.quantize(_COLOURS)
