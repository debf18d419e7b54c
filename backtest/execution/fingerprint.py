"""Digests that decide whether saved work still applies."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

import backtest
from backtest.core.digests import digest

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "torch", "numba", "scikit-learn", "daqp", "pandas", "pyarrow")


@cache
def package_versions() -> dict[str, str]:
    return {"gmv-backtest": backtest.__version__} | {name: version(name) for name in _NUMERICAL_LIBRARIES}


@cache
def code_fingerprint() -> str:
    """Covers the source too, since an edited checkout keeps its version number."""
    sources = sorted(Path(backtest.__file__).parent.rglob("*.py"))
    releases = [release.partition("+")[0] for release in package_versions().values()]
    return digest(releases, *(file.read_bytes() for file in sources))
