"""SciPy's LAPACK, called without the GIL, which SciPy's own wrappers hold. Backtests run windows on threads.

Symmetric matrices are read from one triangle. Work arrays are made here, so every call is thread-safe.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack
from scipy.linalg.lapack import dpotrf, dpotrs

from backtest.core.arrays import Floats

_LOWER = b"L"
_BRIEF = 128  # rows; a smaller factorisation is over too soon to repay the slower call and the handover of the GIL
_REDUCTION_BLOCK = 8  # columns; the reduction waits on memory, and LAPACK's 32 are slower
_REFLECTION_BLOCK = 64


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = vars(cython_lapack)["__pyx_capi__"][name]
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(address_of(capsule, signature_of(capsule)))


@cache
def _constant(value: int | bytes) -> Any:
    """LAPACK takes even its sizes by reference. It only reads them, so calls can share them."""
    return value if isinstance(value, bytes) else ctypes.byref(ctypes.c_int(value))


def _call(name: str, *arguments: int | bytes | NDArray[Any]) -> None:
    info = ctypes.c_int()
    pointers = [
        ctypes.c_void_p(one.ctypes.data) if isinstance(one, np.ndarray) else _constant(one) for one in arguments
    ]
    _routine(name)(*pointers, ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed with code {info.value}")


def _square_copy(matrix: Floats) -> Floats:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"expected a square matrix, not shape {matrix.shape}")
    return np.array(matrix if matrix.flags.f_contiguous else matrix.T, np.float64, order="F")


def _columns_copy(right: Floats, rows: int) -> Floats:
    if right.ndim > 2 or len(right) != rows:
        raise ValueError(f"expected {rows} rows, not shape {right.shape}")
    return np.array(right, np.float64, order="F")


class Cholesky:
    """The factor of a symmetric matrix, in the lower triangle of `packed`. LinAlgError if it has none."""

    def __init__(self, matrix: Floats) -> None:
        self.packed = _square_copy(matrix)
        if len(matrix) >= _BRIEF:
            _call("dpotrf", _LOWER, len(matrix), self.packed, len(matrix))
            return
        _, failure = dpotrf(self.packed, lower=True, clean=False, overwrite_a=True)
        if failure:
            raise np.linalg.LinAlgError("the matrix is not positive definite")

    def solve(self, right: Floats) -> Floats:
        size = len(self.packed)
        solution = _columns_copy(right, size)
        if size < _BRIEF:
            return dpotrs(self.packed, solution, lower=True, overwrite_b=True)[0]
        _call("dpotrs", _LOWER, size, solution.size // size, self.packed, size, solution, size)
        return solution

    def inverse(self) -> Floats:
        size = len(self.packed)
        lower = self.packed.copy(order="F")
        _call("dpotri", _LOWER, size, lower, size)
        return np.where(np.tri(size, dtype=bool), lower, lower.T)


class Tridiagonal(NamedTuple):
    """A symmetric matrix as Q T Q', with T tridiagonal and Q kept as a product of reflections."""

    diagonal: Floats
    off_diagonal: Floats
    reflections: Floats
    strengths: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Tridiagonal":
        packed = _square_copy(matrix)
        size = len(matrix)
        diagonal, off_diagonal, strengths = np.zeros((3, size))
        work = np.empty(_REDUCTION_BLOCK * size)
        _call("dsytrd", _LOWER, size, packed, size, diagonal, off_diagonal, strengths, work, len(work))
        return cls(diagonal, off_diagonal[:-1], packed, strengths)

    def rotate(self, right: Floats, back: bool = False) -> Floats:
        """Q' @ right, or with `back`, Q @ right."""
        size = len(self.diagonal)
        rotated = _columns_copy(right, size)
        columns = rotated.size // size
        # With little room LAPACK reflects one at a time, which is faster for a single column.
        work = np.empty(1 if columns <= 1 else (columns + _REFLECTION_BLOCK + 1) * _REFLECTION_BLOCK)
        how = (b"L", _LOWER, b"N" if back else b"T")
        _call("dormtr", *how, size, columns, self.reflections, size, self.strengths, rotated, size, work, len(work))
        return rotated

    def eigenvalues(self) -> Floats:
        """Ascending."""
        values = self.diagonal.copy()
        _call("dsterf", len(values), values, self.off_diagonal.copy())
        return values

    def eigenpairs(self) -> tuple[Floats, Floats]:
        """Ascending eigenvalues, and the vectors of T in columns. Q times those are the matrix's."""
        size = len(self.diagonal)
        values = self.diagonal.copy()
        vectors = np.empty((size, size), order="F")
        work = np.empty(1 + 4 * size + size**2)
        integers = np.empty(3 + 5 * size, np.intc)
        spaces = (work, len(work), integers, len(integers))
        _call("dstedc", b"I", size, values, self.off_diagonal.copy(), vectors, size, *spaces)
        return values, vectors

    def smallest_eigenvalue(self) -> float:
        size = len(self.diagonal)
        values = np.empty(size)
        work = np.empty(4 * size)
        found, splits, blocks, ends, counts = np.empty((5, 3 * size), np.intc)
        unset = np.zeros(1)  # the bounds on the value, and the tolerance
        first_only = (b"I", b"E", size, unset, unset, 1, 1, unset)
        _call(
            "dstebz", *first_only, self.diagonal, self.off_diagonal, found, splits, values, blocks, ends, work, counts
        )
        return float(values[0])
