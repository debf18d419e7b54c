"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

REORDER = frozenset({"reassoc", "contract"})  # lets sums be vectorised, and still respects NaN and infinity


def kernel(fastmath: bool | frozenset[str] = False) -> Callable[[Function], Function]:
    """Compile with numba, free of the GIL. The machine code is saved if some folder can be written."""
    flags = set(fastmath) if isinstance(fastmath, frozenset) else fastmath
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": flags}

    def compiled(function: Function) -> Function:
        try:
            return cast(Function, njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only install, with no home folder either
            return cast(Function, njit(**options)(function))

    return compiled
