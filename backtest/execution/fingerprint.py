"""Digests that decide whether saved work still applies."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from backtest.core.digests import digest
from backtest.core.version import VERSION

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "torch", "numba", "scikit-learn", "daqp", "pandas", "pyarrow")
_PRESENTATION = ("reports/", "cli/")  # nothing that is saved depends on these


@cache
def package_versions() -> dict[str, str]:
    return {"gmv-backtest": VERSION} | {name: version(name) for name in _NUMERICAL_LIBRARIES}


@cache
def code_fingerprint() -> str:
    """Covers the source and the shipped weights too, since an edited checkout keeps its version number."""
    package = Path(__file__).parents[1]
    files = sorted(file.relative_to(package).as_posix() for kind in ("*.py", "*.npz") for file in package.rglob(kind))
    sources = [package / name for name in files if not name.startswith(_PRESENTATION)]
    releases = [release.partition("+")[0] for release in package_versions().values()]
    return digest(releases, *(file.read_bytes() for file in sources))
