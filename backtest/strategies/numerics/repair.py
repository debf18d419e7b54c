"""The shared repair for matrices that thresholding or nodewise regression leave indefinite."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Factored, not_positive_definite, unit_diagonal
from backtest.strategies.lapack import Tridiagonal

_LANCZOS_FROM = 400  # assets; above this a few sparse products beat a dense reduction


def blend_needed(matrix: Floats, floor: float | None) -> float:
    """The least weight on the identity that lifts the correlation form's eigenvalues to `floor`."""
    if floor is None:
        return 0.0
    if not np.all(matrix.diagonal() > 0):
        raise not_positive_definite()
    smallest = _smallest_eigenvalue(unit_diagonal(matrix))
    return (floor - smallest) / (1 - smallest) if smallest < floor - 1e-12 else 0.0


def blend_with_diagonal(matrix: Floats, blend: float) -> Floats:
    blended = matrix * (1 - blend)
    np.fill_diagonal(blended, matrix.diagonal())
    return blended


def repaired(loadings: Floats, residual: Floats, floor: float | None, fitted: Floats | None) -> Factored:
    """L L' + R, with the residual correlation's smallest eigenvalue lifted to `floor`."""
    published = Factored(loadings, residual, fitted=fitted)
    blend = blend_needed(residual, floor)
    if not blend:
        return published
    lifted = blend_with_diagonal(residual, blend)
    return Factored(loadings, lifted, fitted=fitted, repair=blend, unrepaired=published)


def _smallest_eigenvalue(correlation: Floats) -> float:
    size = len(correlation)
    if size < _LANCZOS_FROM:
        return Tridiagonal.of(correlation).smallest_eigenvalue()
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import eigsh

    kept = np.count_nonzero(correlation)
    if kept == size:
        return 1.0
    operator = csr_array(correlation) if kept < 0.15 * size**2 else correlation
    start = np.random.default_rng(0).standard_normal(size)
    return float(eigsh(operator, k=1, which="SA", v0=start, tol=1e-10, return_eigenvectors=False)[0])
