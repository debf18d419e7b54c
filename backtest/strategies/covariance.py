"""Covariance estimates that can solve, each in the form that makes the solve cheapest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.lapack import Cholesky, Tridiagonal

# An asset with less unexplained variance than this share is a combination of the others.
_SINGULAR = 1e-11
_LEAST_RESIDUAL = 1e-8  # over the variance that factors explain: with less, half the digits are lost


@dataclass(kw_only=True)
class Covariance(ABC):
    """A (J, J) covariance of one period's returns.

    Attributes:
        repair: how far the published formula was altered for safety, from 0 (not at all) to 1.
        was_indefinite: whether the published formula's result was not positive definite.
        unrepaired: the published formula's result, where it was altered.
        fitted: (n, J) in-sample fit of a model of observed factors.
        model: names the trained weights that it came from, if any.
    """

    repair: float = 0.0
    was_indefinite: bool = False
    unrepaired: "Covariance | None" = field(default=None, repr=False)
    fitted: Floats | None = field(default=None, repr=False)
    model: str = ""

    @abstractmethod
    def solve(self, right: Floats) -> Floats:
        """inv(Sigma) @ right, for a (J,) or (J, k) array. Refuses a matrix that is not positive definite."""

    @abstractmethod
    def matrix(self) -> Floats:
        """Sigma, dense and symmetric."""


Estimate = Covariance | Floats  # a covariance, or (J,) weights that sum to one


def as_array(estimate: Estimate) -> Floats:
    """A copy of its (J, J) covariance, or of its (J,) weights."""
    return np.array(estimate.matrix() if isinstance(estimate, Covariance) else estimate)


def _factorised(matrix: Floats) -> Cholesky:
    """This is the one check that every estimate passes."""
    try:
        factor = Cholesky(matrix)
    except np.linalg.LinAlgError:
        raise not_positive_definite() from None
    if not (factor.packed.diagonal() ** 2 > _SINGULAR * matrix.diagonal()).all():
        raise not_positive_definite()
    return factor


def cholesky(matrix: Floats) -> Floats:
    """The (J, J) lower factor."""
    return np.tril(_factorised(matrix).packed)


def not_positive_definite() -> EstimationError:
    return EstimationError(
        "its covariance is singular or not positive definite. "
        "Use a longer --window, fewer assets, or an estimator that shrinks more"
    )


def solve_dense(matrix: Floats, right: Floats) -> Floats:
    """inv(matrix) @ right, for a (J, J) positive definite matrix and a (J,) or (J, k) array."""
    return _factorised(matrix).solve(right)


def inverse(matrix: Floats) -> Floats:
    """Of a (J, J) positive definite matrix."""
    return _factorised(matrix).inverse()


def by_row(vector: Floats, like: Floats) -> Floats:
    """`vector`, shaped to scale the rows of `like`."""
    return vector if like.ndim == 1 else vector[:, None]


@dataclass
class Dense(Covariance):
    """Sigma itself."""

    values: Floats

    def solve(self, right: Floats) -> Floats:
        return solve_dense(self.values, right)

    def matrix(self) -> Floats:
        return self.values


@dataclass
class Precision(Covariance):
    """An estimate of inv(Sigma)."""

    values: Floats

    def solve(self, right: Floats) -> Floats:
        _factorised(self.values)
        return self.values @ right

    def matrix(self) -> Floats:
        return inverse(self.values)


@dataclass
class Factored(Covariance):
    """Sigma = L L' + R, with (J, k) loadings L. The residual R is (J, J), or (J,) if diagonal."""

    loadings: Floats
    residual: Floats

    def solve(self, right: Floats) -> Floats:
        assets, rank = self.loadings.shape
        if self.residual.ndim == 2 or not 0 < rank < assets or not self._has_clear_residual():
            return solve_dense(self.matrix(), right)
        # Woodbury's identity: only a (k, k) system is solved.
        root = self.residual**-0.5
        scaled = self.loadings * root[:, None]
        core = scaled.T @ scaled
        core.flat[:: rank + 1] += 1
        whitened = right * by_row(root, right)
        return (whitened - scaled @ solve_dense(core, scaled.T @ whitened)) * by_row(root, right)

    def _has_clear_residual(self) -> bool:
        """Woodbury's identity loses its digits where the factors explain an asset fully."""
        return bool((self.residual > _LEAST_RESIDUAL * np.einsum("jk,jk->j", self.loadings, self.loadings)).all())

    def matrix(self) -> Floats:
        total = self.loadings @ self.loadings.T
        if self.residual.ndim == 2:
            total += self.residual
        else:
            total.flat[:: len(total) + 1] += self.residual
        return total


@dataclass(frozen=True)
class Basis:
    """(J, k) orthonormal vectors V = X' Q Z, left as a product, since a solve needs only V'b and Vc.

    Z is `core`. Q, from `reduction`, and the (n, J) data X, `rows`, are each optional.
    """

    core: Floats
    reduction: Tridiagonal | None = None
    rows: Floats | None = None

    def along(self, right: Floats) -> Floats:
        """V' @ right."""
        if self.rows is not None:
            right = self.rows @ right
        return self.core.T @ (self.reduction.rotate(right) if self.reduction else right)

    def combine(self, amounts: Floats) -> Floats:
        """V @ amounts."""
        return self._outward(self.core @ amounts)

    def vectors(self, chosen: slice = slice(None)) -> Floats:
        """The chosen columns of V."""
        return self._outward(self.core[:, chosen])

    def _outward(self, columns: Floats) -> Floats:
        if self.reduction:
            columns = self.reduction.rotate(columns, back=True)
        return columns if self.rows is None else self.rows.T @ columns


@dataclass
class Spectral(Covariance):
    """Sigma has `values` along the vectors of `basis`, and `rest` in every other direction."""

    basis: Basis
    values: Floats
    rest: float

    def solve(self, right: Floats) -> Floats:
        if not min(self.values.min(), self.rest) > _SINGULAR * self.values.max():
            raise not_positive_definite()
        along = self.basis.along(right)
        return right / self.rest + self.basis.combine(along * by_row(1 / self.values - 1 / self.rest, along))

    def matrix(self) -> Floats:
        # Each part is a matrix times its own transpose, which halves the work and is exactly symmetric.
        vectors = self.basis.vectors()
        # Where the vectors span every direction, any floor will do, and the least value leaves nothing below it.
        floor = self.values.min() if len(vectors) == len(self.values) else self.rest
        scaled = vectors * np.sqrt(np.abs(self.values - floor))
        is_below = self.values < floor
        above = scaled[:, ~is_below] if is_below.any() else scaled
        total = above @ above.T
        if is_below.any():
            below = scaled[:, is_below]
            total -= below @ below.T
        total.flat[:: len(total) + 1] += floor
        return total


@dataclass
class Rescaled(Covariance):
    """Sigma = D C D, for an inner estimate C and a diagonal D."""

    inner: Covariance
    scale: Floats

    def solve(self, right: Floats) -> Floats:
        scale = by_row(self.scale, right)
        return self.inner.solve(right / scale) / scale

    def matrix(self) -> Floats:
        return self.inner.matrix() * np.outer(self.scale, self.scale)


def unit_diagonal(matrix: Floats) -> Floats:
    """The (J, J) correlations of a covariance."""
    scale = matrix.diagonal() ** -0.5
    scaled = np.outer(scale, scale)
    scaled *= matrix
    return scaled


def symmetric(matrix: Floats) -> Floats:
    """The mean of a (J, J) matrix and its transpose."""
    return (matrix + matrix.T) / 2
