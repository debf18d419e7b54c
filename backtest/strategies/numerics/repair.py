"""The shared repair for matrices that thresholding or nodewise regression leave indefinite."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Factored, not_positive_definite, unit_diagonal
from backtest.strategies.lapack import Tridiagonal

_LANCZOS_FROM = 400  # assets; above this a few sparse products beat a dense reduction
_SPARSE_SHARE = 0.15  # of the entries; with more, dense products are faster
_ROUNDING = 1e-12


class Lift(NamedTuple):
    """The least weight on the identity that lifts a correlation matrix's eigenvalues to a floor."""

    blend: float
    was_indefinite: bool  # or else it could be inverted, and is only shrunk


def lift_needed(matrix: Floats, floor: float | None) -> Lift:
    """For the correlation form of a symmetric (J, J) matrix. Without a floor, there is no lift."""
    if floor is None:
        return Lift(0.0, False)
    if not np.all(matrix.diagonal() > 0):
        raise not_positive_definite()
    smallest = _smallest_eigenvalue(unit_diagonal(matrix))
    if smallest >= floor - _ROUNDING:
        return Lift(0.0, False)
    return Lift((floor - smallest) / (1 - smallest), smallest <= _ROUNDING)


def blend_with_diagonal(matrix: Floats, blend: float) -> Floats:
    """The (J, J) matrix with its entries off the diagonal multiplied by 1 - blend."""
    blended = matrix * (1 - blend)
    np.fill_diagonal(blended, matrix.diagonal())
    return blended


def repaired(loadings: Floats, residual: Floats, floor: float | None, fitted: Floats | None) -> Factored:
    """L L' + R for (J, k) loadings and a (J, J) residual, whose correlations' least eigenvalue is lifted to `floor`."""
    published = Factored(loadings, residual, fitted=fitted)
    lift = lift_needed(residual, floor)
    if not lift.blend:
        return published
    lifted = blend_with_diagonal(residual, lift.blend)
    return Factored(
        loadings, lifted, fitted=fitted, repair=lift.blend, was_indefinite=lift.was_indefinite, unrepaired=published
    )


def _smallest_eigenvalue(correlation: Floats) -> float:
    size = len(correlation)
    if size < _LANCZOS_FROM:
        return Tridiagonal.of(correlation).smallest_eigenvalue()
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import eigsh

    kept = np.count_nonzero(correlation)
    if kept == size:
        return 1.0
    operator = csr_array(correlation) if kept < _SPARSE_SHARE * size**2 else correlation
    start = np.random.default_rng(0).standard_normal(size)
    return float(eigsh(operator, k=1, which="SA", v0=start, tol=1e-10, return_eigenvectors=False)[0])
